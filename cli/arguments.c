/* Implements the parsing of arguments with getopt_long(). */
#include "cli/arguments.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"

static int take_option(struct arguments *arguments, const char *command, int letter,
		       const char *word)
{
	for (const struct own_option *own = arguments->options;
	     own < arguments->options + OWN_OPTIONS_MAX && own->name; own++) {
		char *end;

		if (own->letter != letter)
			continue;
		if (own->flag) {
			*own->flag = true;
			return CARRY_ON;
		}
		if (own->text) {
			*own->text = optarg;
			return CARRY_ON;
		}
		*own->number = strtol(optarg, &end, 10);
		if (*end || *own->number < 1 || *own->number > own->most)
			return complain(EXIT_USAGE, "--%s takes a number from 1 to %ld, not \"%s\"",
					own->name, own->most, optarg);
		return CARRY_ON;
	}
	return complain(EXIT_USAGE, "%s %s; see rdmactl %s --help",
			letter == ':' ? "a value is missing after" : "there is no option", word,
			command);
}

static int take_operand(struct arguments *arguments, const char *command, int count, char **words)
{
	int most = arguments->operand_name ? 1 + arguments->takes_two : 0;

	if (arguments->takes_program) {
		arguments->program = words;
		return CARRY_ON;
	}
	if (count > most)
		return complain(EXIT_USAGE, "unexpected argument \"%s\"; see rdmactl %s --help",
				words[most], command);
	if (count < most && !arguments->operand_optional)
		return complain(EXIT_USAGE, "%s needs %s; see rdmactl %s --help", command,
				arguments->operand_name, command);
	arguments->operand = count ? words[0] : NULL;
	arguments->second = count > 1 ? words[1] : NULL;
	return CARRY_ON;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv)
{
	struct option options[OWN_OPTIONS_MAX + 3] = { { "json", no_argument, NULL, 'j' },
						       { "help", no_argument, NULL, 'h' } };
	char letters[2 * OWN_OPTIONS_MAX + 5] = "+:jh";
	/* With the plus sign, getopt_long() stops at the first operand. */
	const char *accepted = arguments->takes_program ? letters : letters + 1;
	size_t length = strlen(letters);
	int letter, status = CARRY_ON;

	for (int i = 0; i < OWN_OPTIONS_MAX && arguments->options[i].name; i++) {
		const struct own_option *own = &arguments->options[i];

		options[2 + i] =
			(struct option){ own->name, own->flag ? no_argument : required_argument,
					 NULL, own->letter };
		letters[length++] = own->letter;
		if (!own->flag)
			letters[length++] = ':';
	}
	while (status == CARRY_ON &&
	       (letter = getopt_long(argc, argv, accepted, options, NULL)) != -1) {
		if (letter == 'h') {
			printf("%s  -j, --json         print JSON\n", arguments->usage);
			return EXIT_FINE;
		}
		if (letter == 'j')
			arguments->json = true;
		else
			status = take_option(arguments, argv[0], letter, argv[optind - 1]);
	}
	return status == CARRY_ON ? take_operand(arguments, argv[0], argc - optind, argv + optind)
				  : status;
}
