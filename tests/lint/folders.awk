# Reads the table of folders, which is the first file, for the script that follows this one.

function fault(text) {
	print text
	failed = 1
}

function folder_of(path,    name) {
	if (path in rows)
		return path
	for (name in rows)
		if (name ~ /\*$/ && index(path, substr(name, 1, length(name) - 1)) == 1)
			return name
	sub(/\/[^\/]*$/, "", path)
	return path
}

FILENAME == ARGV[1] {
	sub(/#.*/, "")
	starts_row = /^[^ \t]/
	if (starts_row) {
		row = substr($1, 1, length($1) - 1)
		if ($1 !~ /:$/ || row in rows)
			fault(FILENAME ":" FNR ": a row starts with a new name and a colon")
		rows[row]
	}
	for (i = 1 + starts_row; i <= NF; i++) {
		if (!($i in rows))
			fault(FILENAME ":" FNR ": " $i " is not a row above " row)
		allowed[row, $i]
	}
	next
}
