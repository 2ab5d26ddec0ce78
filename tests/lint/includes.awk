# awk -f folders.awk -f includes.awk TABLE SOURCE...: refuses each include that TABLE doesn't allow.

FNR == 1 {
	from = folder_of(FILENAME)
	if (!(from in rows))
		fault(FILENAME ": " from " has no row in " ARGV[1])
}

/^[ \t]*#[ \t]*include[ \t]*("|<(backend|fs|mount|tests|\.\.?)\/)/ {
	split($0, part, /["<>]/)
	to = folder_of(part[2])
	if (part[2] !~ /\// || part[2] ~ /\.\//)
		fault(FILENAME ":" FNR ": name " part[2] " from the top of the tree")
	else if (to != from && !((from, to) in allowed))
		fault(FILENAME ":" FNR ": " from " may not include " to "; see " ARGV[1])
}

END { exit failed }
