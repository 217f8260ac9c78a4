/*
 * The library, one call at a time: each line on stdin is a command, and is answered by a "reply"
 * with the call's result. The files shell_*.c list the commands.
 */
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORDS_MAX 8

struct shell shell = { .slot = shell.slots };

static const char *words[WORDS_MAX];
static FILE *reply;

const char *word(int position)
{
	return words[position] ? words[position] : "";
}

int64_t number(int position)
{
	return strtoll(word(position), NULL, 0);
}

void reply_number(const char *key, int64_t value)
{
	fprintf(reply, ", \"%s\": %ld", key, value);
}

void reply_json(const char *key, const char *json)
{
	fprintf(reply, ", \"%s\": %s", key, json);
}

static const struct verb *find_verb(const struct verb *verb)
{
	while (verb->name && strcmp(verb->name, word(0)) != 0)
		verb++;
	return verb->name ? verb : NULL;
}

static void run_line(char *line)
{
	const struct verb *verb;
	char *members;
	size_t size;
	int result;

	for (int i = 0; i < WORDS_MAX; i++)
		words[i] = strsep(&line, " \n");
	verb = find_verb(setup_verbs);
	if (!verb)
		verb = find_verb(work_verbs);
	if (!verb)
		verb = find_verb(managed_verbs);
	if (!verb)
		die("no such command");
	reply = open_memstream(&members, &size);
	if (!reply)
		die("out of memory");
	result = verb->run();
	if (result < 0)
		reply_json("message", quote(rdmac_last_error()).text);
	fclose(reply);
	say("reply", "\"command\": \"%s\", \"result\": %d%s", verb->name, result, members);
	free(members);
}

int main(void)
{
	char line[1024];

	must(rdmac_options_new(&shell.options));
	while (fgets(line, sizeof(line), stdin))
		run_line(line);
	return 0;
}
