/* Implements text tables on libsmartcols. */
#include "cli/table.h"

#include <string.h>

struct sheet sheet_new(const char *headings)
{
	struct sheet sheet = { .table = scols_new_table() };
	struct words copy = words_of("%s", headings);
	char *rest = copy.text, *heading;

	require_memory(sheet.table);
	scols_table_enable_colors(sheet.table, colour_wanted());
	scols_table_set_column_separator(sheet.table, "  ");
	/* Never cut or wrap a cell to fit the terminal. */
	scols_table_set_termforce(sheet.table, SCOLS_TERMFORCE_NEVER);
	while ((heading = strsep(&rest, ","))) {
		bool right = heading[0] == '>';

		require_memory(scols_table_new_column(sheet.table, heading + right, 0,
						      right ? SCOLS_FL_RIGHT : 0));
	}
	return sheet;
}

void sheet_add(struct sheet *sheet, struct words words)
{
	if (!sheet->row || sheet->column == scols_table_get_ncols(sheet->table)) {
		sheet->row = scols_table_new_line(sheet->table, NULL);
		sheet->column = 0;
	}
	require_memory(sheet->row && !scols_line_set_data(sheet->row, sheet->column++, words.text));
}

void sheet_add_state(struct sheet *sheet, struct words state)
{
	sheet_add(sheet, state);
	scols_cell_set_color(scols_line_get_cell(sheet->row, sheet->column - 1),
			     tone_escape(tone_of(state.text)));
}

void sheet_print(struct sheet *sheet)
{
	scols_print_table(sheet->table);
	scols_unref_table(sheet->table);
}
