/* Keeps the secrets in statements out of the server log and pg_stat_activity. */
#ifndef SETTINGS_REDACT_H
#define SETTINGS_REDACT_H

extern void redact_init(void);

/* Replaces this session's query in pg_stat_activity with one whose strings are masked. */
extern void redact_activity(void);

#endif
