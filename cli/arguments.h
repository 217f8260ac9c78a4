/*
 * Parses a command's options and operands from a description. Every command also gets --json and
 * --help.
 */
#pragma once

#include <stdbool.h>

#include "cli/command.h"

#define CARRY_ON (-1)
#define OWN_OPTIONS_MAX 8

/* An option is a flag, or takes any text, or takes a whole number from 1 to `most`. */
struct own_option {
	const char *name;
	char letter;
	bool *flag;
	const char **text;
	long *number;
	long most;
};

struct arguments {
	const char *usage;
	const char *operand_name; /* NULL if the command takes none */
	bool operand_optional;
	bool takes_two;	    /* the command checks that the second is there */
	bool takes_program; /* the first operand ends the options, and any number may follow */
	struct own_option options[OWN_OPTIONS_MAX];

	/* The results. */
	bool json;
	const char *operand, *second;
	char **program; /* with takes_program: the operands, and then NULL */
};

/* Returns CARRY_ON, or the exit status after printing the help or a usage error. */
int arguments_parse(struct arguments *arguments, int argc, char **argv);
