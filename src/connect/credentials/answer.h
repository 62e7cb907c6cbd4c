/* Picks values out of a service's answer, without a transaction and whatever the answer holds. */
#ifndef CONNECT_CREDENTIALS_ANSWER_H
#define CONNECT_CREDENTIALS_ANSWER_H

/* Trimmed, on one line, and valid in every encoding. */
extern char *plain_text(const char *data, int len);

/* These take plain text, and give NULL if there is no such thing in it. */
extern char *json_text_member(const char *json, const char *name);
extern char *xml_element_text(const char *xml, const char *name);

#endif
