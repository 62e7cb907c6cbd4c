/* Watches the DDL that bears on the settings. */
#ifndef SETTINGS_DDL_H
#define SETTINGS_DDL_H

extern void settings_ddl_init(void);

#endif
