/* Keeping what a capture hides out of the topics of its table's copies. */
#ifndef CAPTURE_BY_NAME_COPIES_H
#define CAPTURE_BY_NAME_COPIES_H

#include "capture/define.h"

/* Sets exclude_columns for a table that is about to be captured because of its schema. */
extern void hide_copied_columns(Oid table, CaptureArguments *arguments);

#endif
