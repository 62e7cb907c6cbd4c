/*
 * The tables behind the settings.  They are read and written below SQL, so callers need no
 * privilege on them and no statement that could be logged carries a secret.  A secret has a row
 * like any setting, but its value is kept elsewhere: see secrets.h.
 */
#ifndef SETTINGS_TABLES_H
#define SETTINGS_TABLES_H

#include "settings/producers.h"
#include "outbox/shared.h"

#define NO_TOPIC ""

typedef struct StoredSetting
{
	const char *topic; /* NO_TOPIC for the producer's own */
	SettingId id;
	const char *text; /* NULL, in a change, resets the setting */
	List *owners;	  /* who owned its functions when they were named; NIL if a superuser did */
	bool is_missing;  /* a secret that a dump or a publication has left out; its text is empty */
	const char *name; /* differs from the id's only for SETTING_TOPIC_CREATION_CONFIG */
} StoredSetting;

typedef struct TopicLimit
{
	Oid role;
	const char *role_name; /* instead, if the role did not exist when the limit was restored */
	List *patterns;
} TopicLimit;

/* At commit, invalidates the settings that every process has cached, and wakes the relays. */
extern void tables_announce_change(void);

/* The relation that such an invalidation names; InvalidOid if the extension is not installed. */
extern Oid tables_announced_relation(void);

/* Until the transaction ends, other writers wait.  Readers never do. */
extern void tables_lock(void);

/* Reads go between these two.  At any isolation level they see all commits up to tables_begin(). */
extern void tables_begin(void);
extern void tables_end(void);

/* Producers without their settings, in the order of their numbers. */
extern List *tables_read_producers(void);
extern void tables_add_producer(const Producer *producer);
extern void tables_delete_producer(int number); /* with its settings and secrets */

/* StoredSettings of one topic, or with NULL of all, in the order of their topics. */
extern List *tables_read_settings(int producer, const char *topic);
extern void tables_write_setting(int producer, const StoredSetting *setting);

extern List *tables_read_limits(void);

#endif
