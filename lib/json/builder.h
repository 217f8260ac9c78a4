/*
 * Builds JSON documents with json-c, for the daemon, rdmactl and the doctor.
 *
 * The json_add functions report no errors. When memory runs out, they leave the member out and set
 * a flag for the thread, and a parent that could not be allocated may be passed on as NULL. The
 * caller therefore checks once, with json_finish().
 *
 * With a NULL key, the value is appended to the array `parent`. Keys are not copied, so they must
 * outlive the document. Text is copied byte for byte: clean text that may not be UTF-8 first, for
 * example with text_make_printable().
 */
#pragma once

#include <json.h>
#include <stdbool.h>
#include <stdint.h>

/* RHEL 8's json-c 0.13 lacks these. It then accepts invalid UTF-8, which our readers replace. */
#if JSON_C_VERSION_NUM < (14 << 8)
#define JSON_TOKENER_VALIDATE_UTF8 0
#define json_tokener_get_parse_end(tokener) ((size_t)(tokener)->char_offset)
#endif

/* Forgets earlier failures. A program that builds only one document need not call it. */
void json_begin(void);
/* Returns the document, or frees it and returns NULL if an addition failed since json_begin(). */
json_object *json_finish(json_object *document);

/* Takes ownership of `value`, where NULL means a failed allocation. Returns it, or NULL. */
json_object *json_add(json_object *parent, const char *key, json_object *value);
/* Each adds an empty container and returns it. */
json_object *json_add_object(json_object *parent, const char *key);
json_object *json_add_array(json_object *parent, const char *key);

void json_add_null(json_object *parent, const char *key);
void json_add_bool(json_object *parent, const char *key, bool value);
void json_add_number(json_object *parent, const char *key, int64_t number);
/* Adds null unless `known`. */
void json_add_number_if(json_object *parent, const char *key, bool known, int64_t number);
/* Adds null if the text is NULL or empty. */
void json_add_text(json_object *parent, const char *key, const char *text);

/*
 * Returns the document's text, on one line or indented, without a final newline. The text belongs
 * to the document. Returns NULL if the document is NULL or memory runs out.
 */
const char *json_render(json_object *document, bool indented);
