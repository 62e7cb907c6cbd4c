/* Debezium's options that mask, hash, truncate or leave out columns, for every format. */
#ifndef CAPTURE_MASKS_H
#define CAPTURE_MASKS_H

#include "utils/relcache.h"

#include "capture/options.h"

typedef enum MaskKind
{
	MASK_TRUNCATE,
	MASK_STARS,
	MASK_HASH,	  /* of the value as Java serializes it */
	MASK_HASH_V2, /* of its UTF-8 */
	MASK_EXCLUDE
} MaskKind;

typedef struct Mask
{
	MaskKind kind;
	int length; /* in characters; for a hash, the most that the column can hold, or 0 */
	const char *algorithm;
	const char *salt;
	int index; /* of the column in the table's descriptor */
	Oid type;  /* its base type */
} Mask;

/* Whether the name has the form of such an option.  Raises an error if it is a faulty one. */
extern bool is_mask_option(const char *name);

/* An option's name as it may be shown. */
extern const char *without_salt(const char *name);

/*
 * Works out which columns the options mask.  A column that was masked under `previous` stays so
 * under any later name.  Raises an error if one cannot be masked.
 */
extern void masks_define(Definition *definition, const Definition *previous, Relation relation);

/* A list of Mask for the published columns of the table or a partition.  It raises no error. */
extern List *masks_prepare(Definition *definition, Relation relation);

extern void mask_value(const Mask *mask, Datum *value, bool *isnull);

#endif
