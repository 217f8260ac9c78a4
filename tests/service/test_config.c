/* Tests the parsing of the configuration, its error messages, and the loading of drop-ins. */
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/config/value.h"
#include "daemon/io/rdma/port_scan.h"
#include "tests/unit/support.h"

static struct config config;
static struct config_errors errors;
static char folder[PATH_MAX];

static void parse(const char *text)
{
	errors.count = 0;
	config_init(&config);
	config_parse(&config, "a.conf", text, &errors);
	config_derive(&config);
	config_check(&config, &errors);
}

static void assert_no_error(void)
{
	if (errors.count)
		fail_msg("%s", errors.text[0]);
}

static void assert_one_error(const char *start)
{
	assert_int_equal(errors.count, 1);
	if (strncmp(errors.text[0], start, strlen(start)) != 0)
		fail_msg("expected: %s\ngot: %s", start, errors.text[0]);
}

static void test_every_key_reaches_its_own_setting(void **state UNUSED)
{
	const struct settings *s = &config.settings;

	parse("[devices]\nprefer = b, a\n"
	      "[connections]\nhandshake = direct\ntraffic_class = 0x6a\nack_timeout = 12\n"
	      "retry_count = 3\nforce_fallback = yes\n"
	      "[timeouts]\ndial = 3s\nstep = 5s\ncm = 7s\n"
	      "[heartbeat]\ninterval = 50ms\nmissed = 4\n"
	      "[backoff]\nfirst = 1500us\nmax = 2.5s\n"
	      "[hold_down]\nfirst = 1min\nmax = 2h\n"
	      "[access]\nallow = 192.0.2.0/24 2001:db8::7\n"
	      "[user_quota]\nclients = 1\nconnections = 2\nlisteners = 3\npending_accepts = 4\n"
	      "buffered_output = 5GiB\n"
	      "[peer_quota]\nconnections = 6\npending_accepts = 7\n");
	assert_no_error();
	assert_true(s->preferred_count == 2 && s->preferred[0][0] == 'b' &&
		    s->preferred[1][0] == 'a');
	assert_true(s->handshake == HANDSHAKE_DIRECT && s->force_fallback);
	assert_true(s->traffic_class == 106 && s->ack_timeout == 12 && s->retry_count == 3);
	assert_true(s->dial_timeout == 3 * SECOND && s->step_timeout == 5 * SECOND &&
		    s->cm_timeout == 7 * SECOND);
	assert_true(s->heartbeat_interval == 50 * MSEC && s->heartbeats_missed == 4);
	assert_true(s->backoff_first == 1500 && s->backoff_max == 2500 * MSEC);
	assert_true(s->hold_down_first == 60 * SECOND && s->hold_down_max == 7200 * SECOND);
	assert_true(s->allowed_count == 2 && s->allowed[0].prefix == 24 &&
		    s->allowed[1].prefix == 128);
	assert_string_equal(address_format(&s->allowed[1].address).text, "2001:db8::7");
	assert_true(s->per_user.clients == 1 && s->per_user.connections == 2 &&
		    s->per_user.listeners == 3 && s->per_user.pending_accepts == 4 &&
		    s->per_user.output_bytes == 5ULL << 30);
	assert_true(s->per_peer.connections == 6 && s->per_peer.pending_accepts == 7);
}

static void test_pairs_of_rails_take_devices_ports_and_subnets(void **state UNUSED)
{
	static const char *const printed[] = { "mlx5_0=mlx5_4:2", "10.1.0.0/16=192.0.2.7/32",
					       "mlx5_1:1=2001:db8::/48" };
	const struct rail_map *map = &config.settings.rail_map;

	parse("[devices]\npair = mlx5_0=mlx5_4:2, 10.1.0.0/16=192.0.2.7\n"
	      "pair = mlx5_1:1=2001:db8::/48\n[connections]\nshared_atomics = no\n");
	assert_no_error();
	assert_true(map->count == 3 && map->entry[0].theirs.port == 2 &&
		    map->entry[1].ours.prefix == 16 && !config.settings.shared_atomics);
	for (size_t i = 0; i < ARRAY_SIZE(printed); i++)
		assert_string_equal(value_format(key_find("devices", "pair"), &config, i).text,
				    printed[i]);
}

static void test_managed_ack_timeout_follows_a_set_ack_timeout(void **state UNUSED)
{
	static const struct {
		const char *text;
		uint8_t raw, managed;
	} cases[] = {
		{ "", 15, 0 },
		{ "[connections]\nack_timeout = 12\n", 12, 12 },
		{ "[connections]\nmanaged_ack_timeout = 19\n", 15, 19 },
		{ "[connections]\nmanaged_ack_timeout = 0\nack_timeout = 12\n", 12, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		parse(cases[i].text);
		assert_no_error();
		assert_int_equal(config.settings.ack_timeout, cases[i].raw);
		assert_int_equal(config.settings.managed_ack_timeout, cases[i].managed);
	}
}

static void test_files_as_people_save_them_read_like_the_clean_one(void **state UNUSED)
{
	static const char *const texts[] = {
		"[hold_down]\nfirst = 500ms\n[devices]\nuse = a, b\n",
		"[hold_down]\r\nfirst = 500ms\r\n[devices]\r\nuse = a, b\r\n",
		"[hold_down]\rfirst = 500ms\r[devices]\ruse = a, b",
		"\xef\xbb\xbf[hold_down]\nfirst = 500ms\n\xef\xbb\xbf[devices]\nuse = a, b\n",
		"  [hold_down]\n\tmax = 5min\n\t\tfirst\t=\t500ms\n  [devices]\n    use = a,b,\n",
		"[ Hold-Down ]\nFIRST = 500 MS\n[DEVICES]\nUse: a b\n",
		"version = \"1\"\n[hold down]\nfirst = \"0.5s\"\n[devices]\nuse = 'a', \"b\"\n",
		"[hold_down] # x\nfirst = .5 seconds ; y\n; z\n[devices]\nuse = \" a, b \"#\xe2\x9c\x93\n",
		"[hold_down]\nfirst\302\240=\302\240500ms\n[devices]\nuse = z\nuse =\nuse = a\nuse = b\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		parse(texts[i]);
		assert_no_error();
		assert_int_equal(config.settings.hold_down_first, 500 * MSEC);
		assert_int_equal(config.use.count, 2);
		assert_string_equal(config.use.pattern[0], "a");
		assert_string_equal(config.use.pattern[1], "b");
	}
}

static void test_long_lines_are_read_whole_or_refused(void **state UNUSED)
{
	static char text[65536];
	char *end = text +
		    sprintf(text, "# %20000s\n[access] ; %20000s\nallow =", "handshake = cm", "x");

	for (int i = 0; i < ALLOWED_MAX; i++)
		end += sprintf(end, " 2001:db8:%x::/48,", i + 1);
	parse(text);
#ifdef HAVE_INI_MAX_LINE
	assert_no_error();
	assert_int_equal(config.settings.allowed_count, ALLOWED_MAX);
	end += sprintf(end, " ::1");
	parse(text);
	assert_one_error("a.conf:3: [access] allow: the list holds at most 256 entries");
#endif
	memset(end, '1', 20000);
	parse(text);
	assert_one_error("a.conf:3: the line has more than");
}

static void test_an_error_names_its_line_and_suggests_a_correction(void **state UNUSED)
{
	/* clang-format off */
	static const char *const cases[][2] = {
		{ "[heartbeat]\nintreval = 1s", "a.conf:2: there is no key \"intreval\"; did you mean interval?" },
		{ "[heartbeat]\nheartbeat_interval = 1s", "a.conf:2: there is no key \"heartbeat_interval\"; did you mean interval?" },
		{ "[timeout]\ndial = 1s", "a.conf:1: there is no section [timeout]; did you mean [timeouts]?" },
		{ "[zebra]", "a.conf:1: there is no section [zebra]; see" },
		{ "\r\n\r\nhandshake = cm", "a.conf:3: handshake belongs under [connections]" },
		{ "[metrics]\nhandshak = cm", "a.conf:2: there is no key \"handshak\"; did you mean handshake, under [connections]?" },
		{ "[metrics]\nversion = 1", "a.conf:2: version belongs above" },
		{ "[connections]\nhandshake = driect", "a.conf:2: [connections] handshake: \"driect\" is not auto, cm or direct; did you mean direct?" },
		{ "[connections]\nretry_count = 7", "a.conf:2: [connections] retry_count: 7 is not from 0 to 6" },
		{ "[connections]\nretry_count = -1", "a.conf:2: [connections] retry_count: \"-1\" is not a whole number" },
		{ "[connections]\nretry_count =", "a.conf:2: [connections] retry_count: \"\" is not" },
		{ "[user_quota]\nclients = 1.000", "a.conf:2: [user_quota] clients: \"1.000\" is not a whole number" },
		{ "[user_quota]\nclients = 18446744073709551617", "a.conf:2: [user_quota] clients: 18446744073709551617 is not from" },
		{ "[timeouts]\ndial = 500", "a.conf:2: [timeouts] dial: \"500\" is not a time with its unit" },
		{ "[timeouts]\ndial = 1,5s", "a.conf:2: [timeouts] dial: \"1,5s\" is not a time" },
		{ "[timeouts]\ndial = 1h", "a.conf:2: [timeouts] dial: 1h is not from 100ms to 1min" },
		{ "[timeouts]\ndial = 1s\ndial = 2s", "a.conf:3: [timeouts] dial is already set on line 2" },
		{ "[timeouts] dial = 1s", "a.conf:1: \"[timeouts] dial = 1s\" is not a section's name" },
		{ "[timeouts]\ndial 1s", "a.conf:2: \"dial 1s\" is not of the form key = value" },
		{ "[backoff]\nfirst = 2s", "a.conf:2: [backoff] first, 2s, is longer than max, 1s" },
		{ "[access]\nallow = 192.0.2.1; 192.0.2.2", "a.conf:2: [access] allow: \"192.0.2.1;\" is not an IP address" },
		{ "[access]\nallow = 192.0.2.0/33", "a.conf:2: [access] allow: the prefix length" },
		{ "[access]\nallow = ,", "a.conf:2: [access] allow: \",\" names nothing" },
		{ "[access]\nallow = 192.0.2.1,\n  192.0.2.2", "a.conf:3: \"192.0.2.2\" is not of the form" },
		{ "[devices]\npair = mlx5_0 = mlx5_1", "a.conf:2: [devices] pair: \"mlx5_0\" is not a rail here and" },
		{ "[devices]\npair = mlx5_0=mlx5_1:0", "a.conf:2: [devices] pair: the port of \"mlx5_1:0\"" },
		{ "[devices]\npair = mlx5_0=10.0.0", "a.conf:2: [devices] pair: \"10.0.0\" is not an IP address" },
		{ "[devices]\npair = a=b=c", "a.conf:2: [devices] pair: \"b=c\" is not a device's name" },
		{ "[devices]\nprefer = mlx5_*", "a.conf:2: [devices] prefer: \"mlx5_*\" is not a device's name" },
		{ "[devices]\nuse = \xe2\x80\x9crxe0\033[2J", "a.conf:2: \"use = ???rxe0?[2J\" has a character" },
		{ "[health]\nspeed = 400", "a.conf:2: [health] speed: \"400\" is not auto or a speed in bits" },
		{ "[health]\nspeed = 50GB/s", "a.conf:2: [health] speed: \"50GB/s\" is not auto or a speed in bits" },
		{ "[health]\nports = mlx5_0@", "a.conf:2: [health] ports: \"\" is not auto or a speed" },
		{ "[health]\nports = mlx5_[0-11]", "a.conf:2: [health] ports: in \"mlx5_[0-11]\", brackets match one character" },
		{ "[health]\nports = mlx5_[0,2]", "a.conf:2: [health] ports: in \"mlx5_[0\", brackets match one character" },
		{ "[watch]\nhosts = gpu0, gpu[1-", "a.conf:2: [watch] hosts: \"gpu[1-\" has a [ with no ]" },
		{ "[watch]\nhosts = gpu[1-2049]", "a.conf:2: [watch] hosts: the list holds at most 2048 hosts" },
		{ "[watch]\nhosts = a-long-name-for-a-host-[1-2000].example.org", "a.conf:2: [watch] hosts: the names take more than 64 KiB" },
		{ "[watch]\nhosts = gpu1, @/etc/hosts", "a.conf:2: [watch] hosts: give a file on a line of its own" },
		{ "[watch]\nhosts = @hosts", "a.conf:2: [watch] hosts: give the file's absolute path" },
		{ "[watch]\nhosts = ,", "a.conf:2: [watch] hosts: \",\" names nothing" },
		{ "[metrics]\nlisten = ::1:9918", "a.conf:2: [metrics] listen: \"::1:9918\" is not off" },
		{ "version = 2\n[new]\nkey = 1", "a.conf:1: version: the file has format 2, and this rdmad reads format 1" },
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		parse(cases[i][0]);
		assert_one_error(cases[i][1]);
	}
}

static void test_every_malformed_line_is_quoted_in_order(void **state UNUSED)
{
	parse("[timeouts]\ndial 1s\nstep 2s ; note: slow\ncm = soon\n");
	assert_int_equal(errors.count, 3);
	assert_string_equal(errors.text[0], "a.conf:2: \"dial 1s\" is not of the form key = value");
	assert_string_equal(errors.text[1], "a.conf:3: \"step 2s\" is not of the form key = value");
}

static void test_blanks_inside_a_group_name_are_one_space(void **state UNUSED)
{
	parse("[access]\nadmin_group = domain \t\302\240users\n");
	assert_no_error();
	assert_string_equal(config.admin_group, "domain users");
}

static void test_a_port_alone_is_on_loopback(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "[metrics]", "off" },
		{ "[metrics]\nlisten = 9918", "127.0.0.1:9918" },
		{ "[metrics]\nlisten = localhost:80", "127.0.0.1:80" },
		{ "[metrics]\nlisten = 0.0.0.0:9918", "0.0.0.0:9918" },
		{ "[metrics]\nlisten = [::]:9918", "[::]:9918" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		parse(cases[i][0]);
		assert_no_error();
		assert_string_equal(endpoint_format(&config.metrics).text, cases[i][1]);
	}
}

static void test_exclude_wins_over_use(void **state UNUSED)
{
	parse("");
	assert_true(port_scan_uses_port(&config, "rxe0", 1));
	parse("[devices]\nuse = mlx5_*, rxe0\nexclude = mlx5_1, mlx5_2:2");
	assert_true(port_scan_uses_port(&config, "mlx5_0", 1) &&
		    port_scan_uses_port(&config, "rxe0", 1));
	assert_true(port_scan_uses_port(&config, "mlx5_10", 1));
	assert_true(port_scan_uses_port(&config, "mlx5_2", 1));
	assert_false(port_scan_uses_port(&config, "mlx5_2", 2));
	assert_false(port_scan_uses_port(&config, "mlx5_1", 1));
	assert_false(port_scan_uses_port(&config, "rxe1", 1));
}

static const char *path_of(const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

static void put_file(const char *name, const char *text)
{
	FILE *file = fopen(path_of(name), "w");

	assert_true(file && fputs(text, file) >= 0 && !fclose(file));
}

static void load(const char *name, const char *handshake)
{
	errors.count = 0;
	config_load(&config,
		    &(struct config_source){ .file = path_of(name), .handshake = handshake },
		    &errors);
}

static void test_drop_ins_apply_in_order_and_options_last(void **state UNUSED)
{
	assert_int_equal(mkdir(path_of("a.conf.d"), 0700), 0);
	put_file("a.conf",
		 "[heartbeat]\nmissed = 1\ninterval = 1s\n[devices]\nuse = a\nexclude = x");
	put_file("a.conf.d/20.conf", "[heartbeat]\nmissed = 3\n[connections]\nhandshake = cm");
	put_file("a.conf.d/10.conf", "[heartbeat]\nmissed = 2\n[devices]\nuse = b\nexclude =");
	put_file("a.conf.d/30.conf~", "junk");
	put_file("a.conf.d/.40.conf", "junk");
	load("a.conf", "direct");
	assert_no_error();
	assert_true(config.settings.heartbeats_missed == 3 &&
		    config.settings.heartbeat_interval == SECOND);
	assert_true(config.use.count == 2 && config.exclude.count == 0);
	assert_int_equal(config.settings.handshake, HANDSHAKE_DIRECT);
	assert_string_equal(key_origin(key_find("heartbeat", "missed"), &config)->text,
			    path_of("a.conf.d/20.conf:2"));
}

static void test_watched_hosts_come_from_lines_ranges_and_files(void **state UNUSED)
{
	char text[3 * PATH_MAX], hosts[64];

	snprintf(
		text, sizeof(text),
		"[watch]\nhosts = old\nhosts =\nhosts = 'gpu[08-10,12]', \"2001:db8::1\"\nhosts = @%s\n",
		path_of("hosts"));
	parse(text);
	config_load_watched_hosts(&config, &errors);
	assert_one_error("a.conf:5: [watch] hosts: cannot read");
	assert_int_equal(config.watched_hosts.count, 5);
	host_list_clear(&config.watched_hosts);

	put_file("hosts", "GPU09 slots=8\r\nstore # slow\r\n");
	parse(text);
	config_load_watched_hosts(&config, &errors);
	assert_no_error();
	host_names_format(hosts, sizeof(hosts), config.watched_hosts.names, 4);
	assert_string_equal(hosts, "gpu[08-10,12]");
	assert_int_equal(config.watched_hosts.count, 6);
	assert_string_equal(config.watched_hosts.names[4], "2001:db8::1");
	assert_string_equal(config.watched_hosts.names[5], "store");
	host_list_clear(&config.watched_hosts);

	put_file("hosts", "n[1-2044]");
	config_load_watched_hosts(&config, &errors);
	assert_one_error("a.conf:5: [watch] hosts: there are 2049 hosts, and at most 2048");
	assert_int_equal(config.watched_hosts.count, 0);
}

static void test_a_named_file_must_be_readable(void **state UNUSED)
{
	load("missing.conf", NULL);
	assert_one_error(path_of("missing.conf: cannot read it: No such file"));
	load(".", NULL);
	assert_one_error(path_of(".: cannot read it: Is a directory"));
}

static void test_a_file_in_utf16_is_refused(void **state UNUSED)
{
	FILE *file = fopen(path_of("wide.conf"), "w");

	assert_true(file && fwrite("\xff\xfe#\0\n\0", 6, 1, file) && !fclose(file));
	load("wide.conf", NULL);
	assert_one_error(path_of("wide.conf: the file has a NUL byte"));
}

static void test_the_admin_group_is_a_name_or_a_number(void **state UNUSED)
{
	static const struct {
		const char *text;
		gid_t gid;
	} cases[] = {
		{ "[access]\nadmin_group = root", 0 },
		{ "[access]\nadmin_group = 4711", 4711 },
		{ "[access]\nadmin_group =", NO_GROUP },
		{ "[access]\nadmin_group = no such group", NO_GROUP },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_no_error();
		parse(cases[i].text);
		config_find_admin_group(&config, &errors);
		assert_int_equal(config.admin_gid, cases[i].gid);
	}
	assert_one_error("a.conf:2: [access] admin_group: cannot find the group \"no such group\"");
}

static int make_folder(void **state UNUSED)
{
	errors.count = 0;
	TEXT_COPY(folder, "/tmp/rdmad-config.XXXXXX");
	return !mkdtemp(folder);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

static int remove_folder(void **state UNUSED)
{
	return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_key_reaches_its_own_setting),
		cmocka_unit_test(test_pairs_of_rails_take_devices_ports_and_subnets),
		cmocka_unit_test(test_managed_ack_timeout_follows_a_set_ack_timeout),
		cmocka_unit_test(test_the_admin_group_is_a_name_or_a_number),
		cmocka_unit_test(test_files_as_people_save_them_read_like_the_clean_one),
		cmocka_unit_test(test_long_lines_are_read_whole_or_refused),
		cmocka_unit_test(test_an_error_names_its_line_and_suggests_a_correction),
		cmocka_unit_test(test_every_malformed_line_is_quoted_in_order),
		cmocka_unit_test(test_blanks_inside_a_group_name_are_one_space),
		cmocka_unit_test(test_a_port_alone_is_on_loopback),
		cmocka_unit_test(test_exclude_wins_over_use),
		cmocka_unit_test(test_drop_ins_apply_in_order_and_options_last),
		cmocka_unit_test(test_watched_hosts_come_from_lines_ranges_and_files),
		cmocka_unit_test(test_a_named_file_must_be_readable),
		cmocka_unit_test(test_a_file_in_utf16_is_refused),
	};

	return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
