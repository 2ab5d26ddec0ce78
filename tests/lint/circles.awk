# nm -APg OBJECT... | awk -f folders.awk -f circles.awk TABLE -
# Refuses files that all reach each other, through functions or data, if they are in several folders
# or are more than four. Each object has the path of its source.

function reach(start, file,    count, next_files, i) {
	if ((start, file) in reaches)
		return
	reaches[start, file]
	count = split(uses[file], next_files)
	for (i = 1; i <= count; i++)
		reach(start, next_files[i])
}

function judge(first,    size, crosses, member, i, j) {
	for (i = 1; i <= file_count; i++) {
		if (!((first, files[i]) in reaches && (files[i], first) in reaches))
			continue
		member[++size] = files[i]
		judged[files[i]]
		crosses += folder_of(files[i]) != folder_of(first)
	}
	if (size <= 4 && !crosses)
		return
	fault("a circle of " size " files" (crosses ? ", across folders:" : ":"))
	for (i = 1; i <= size; i++)
		for (j = 1; j <= size; j++)
			if ((member[i], member[j]) in ties)
				print "  " member[i] " -> " member[j] ":" ties[member[i], member[j]]
}

{
	sub(/\.o:$/, ".c", $1)
	if ($1 != files[file_count])
		files[++file_count] = $1
	if ($3 ~ /^[Uvw]$/)
		needs[++need_count] = $1 " " $2
	else
		home[$2] = $1
}

END {
	if (!need_count)
		fault("nm listed no references")
	for (i = 1; i <= need_count; i++) {
		split(needs[i], need)
		if (!(need[2] in home))
			continue
		if (!((need[1], home[need[2]]) in ties))
			uses[need[1]] = uses[need[1]] " " home[need[2]]
		ties[need[1], home[need[2]]] = ties[need[1], home[need[2]]] " " need[2]
	}
	for (i = 1; i <= file_count; i++)
		reach(files[i], files[i])
	for (i = 1; i <= file_count; i++)
		if (!(files[i] in judged))
			judge(files[i])
	exit failed
}
