# seconds: 25
load lib/harness

commands() {
	leasefs --help | sed -n 's/^  \([a-z]\{1,\}\)  .*/\1/p'
}

# options PROGRAM [COMMAND]: the long options in its --help, less the example's.
options() {
	"$@" --help | sed '/^Example/,$d' | grep -oE -- '--[a-z][a-z-]*' | sort -u
}

# Writes each block of HCL in the Markdown, and each literal block of the man pages, to FILE.LINE.
extract_examples() {
	local pages
	mapfile -t pages < <(find "$REPO" "$REPO/docs" -maxdepth 1 -name '*.md' -o -name '*.[158]' -type f)
	mkdir examples
	awk '
		/^ *```$|^\.Ed|^\.EE/ { out = "" }
		out { gsub(/\\&/, ""); if (FILENAME !~ /md$/) gsub(/\\e/, "\\"); print >out }
		/^ *```hcl|^\.Bd -literal|^\.EX/ { out = FILENAME "." FNR; sub(/.*\//, "examples/", out) }
	' "${pages[@]}"
	find "$REPO/docs/examples" "$REPO/packaging" -name '*.hcl' -exec cp --backup=numbered -t examples {} +
	sed -nE 's/^# ( .*|\}|[a-z_]+ (=|\{|".*\{).*)$/\1/p' "$REPO/packaging/leasefs.hcl" >examples/uncommented.hcl
}

# check_example FILE: as a whole configuration, or else as the part of a task that it shows.
check_example() {
	leasefs check -c "$1" && return
	{ echo 'task "example" {' && cat "$1" && echo '}'; } >task.hcl
	leasefs check -c task.hcl
}

@test "every configuration example passes check" {
	local checked=0 example
	extract_examples
	export VAULT_ADDR=https://127.0.0.1:1 NOMAD_SECRETS_DIR=/secrets NOMAD_TASK_DIR=/local \
		NOMAD_JOB_ID=job CREDENTIALS_DIRECTORY=/credentials
	for example in examples/*; do
		# Shell sessions, and the files of Vault, Vault Agent and Nomad.
		[[ $example != *.[158].* ]] || grep -q '{' "$example" || continue
		grep -qE '^(job|path) "|^(client|auto_auth) \{|^# (Vault Agent|Nomad)' "$example" && continue
		check_example "$example" || fail "$example does not pass"
		checked=$((checked + 1))
	done
	assert test "$checked" -ge 8
}

# anchors PAGE: those of its headings.
anchors() {
	sed -nE '/^```/,/^```/d; s/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

@test "every link leads to a file, and to a heading that it has" {
	local checked=0 page link target
	for page in "$REPO/README.md" "$REPO"/docs/*.md; do
		while read -r link; do
			target=${page%/*}/${link%%#*}
			[[ $link != '#'* ]] || target=$page
			[[ -f $target ]] || fail "${page##*/}: no file for $link"
			[[ $link != *'#'* ]] || grep -qxF "${link#*#}" <(anchors "$target") ||
				fail "${page##*/}: no heading for $link"
			checked=$((checked + 1))
		done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
	done
	assert test "$checked" -ge 100
}

@test "the README lists every page" {
	local page
	for page in "$REPO"/docs/*.{md,1,5,8}; do
		assert grep -qF "(docs/${page##*/})" "$REPO/README.md"
	done
}

@test "every command's --help has an example that runs it" {
	assert at_least 14 count_lines <(commands)
	for command in $(commands); do
		assert_match "$(leasefs "$command" --help)" "Examples?:.*leasefs $command"
	done
	assert_match "$(leasefs-notify --help)" "Examples?:.*leasefs-notify -"
}

@test "the man page and the zsh completion have every command and option" {
	local page=$REPO/docs/leasefs.1 zsh=$REPO/packaging/completions/_leasefs command option
	for command in $(commands); do
		assert grep -qE "^\.It Cm $command( |$)" "$page"
		for option in $(options leasefs "$command"); do
			assert grep -qE -- " ${option#-}( |$)" "$page"
			assert grep -qE -- "${option}[]=[}]" "$zsh"
		done
	done
	for option in $(options leasefs-notify); do
		assert grep -qE -- "${option}[=[]" "$zsh-notify"
	done
}

@test "leasefs.conf(5) has every attribute that is read" {
	local names name
	names=$(cat "$REPO"/mount/config/*.c | sed -nE '/refusal/d; s/^\t+\{ "([a-z_0-9]+)", (\.convert|convert_|account_|name_of).*/\1/p')
	assert at_least 50 count_lines <(echo "$names")
	for name in $names; do
		assert grep -qE "^\.(It )?Ic.* $name( |$)" "$REPO/docs/leasefs.conf.5"
	done
}

start_tasks() {
	leasefs store put app/db a=b
	config <<<'task "web" {} task "work: 1" {}'
	daemon_start
}

# in_bash WORD...: what bash offers for the last word.
in_bash() {
	local COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY
	# shellcheck source=/dev/null
	source "$REPO/packaging/completions/$1.bash"
	"_${1/-/_}" "$1" "${*: -1}" "${*: -2:1}" || true
	echo "${COMPREPLY[*]}"
}

@test "bash completes commands, options, tasks, secrets and files" {
	start_tasks
	assert prints "store" in_bash leasefs sto
	assert prints "--revoke-now" in_bash leasefs rotate web --r
	assert prints 'web work:\ 1' in_bash leasefs task rm w
	assert prints "" in_bash leasefs --state-dir "$T/other" wait w
	assert prints "app/db" in_bash leasefs store --json get a
	assert prints "rotate rekey" in_bash leasefs keyring r
	assert prints "leasefs.hcl" in_bash leasefs check -c lea
	assert prints "mnt" in_bash leasefs mount -c leasefs.hcl m
	assert prints "--pid --pidfile" in_bash leasefs-notify --pi
}

# in_zsh LINE: the line after a Tab at its end.
in_zsh() {
	zsh -f -s "$REPO/packaging/completions" "$1" <<-'E'
		zmodload zsh/zpty
		zpty shell zsh -f -i
		zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D"
		zpty -w shell 'show() { print -r -- "<""<$BUFFER>"">" }; zle -N show; bindkey "^T" show; echo re""ady'
		zpty -r shell seen '*ready*'
		zpty -w -n shell "$2"$'\t\x14'
		zpty -r shell seen '*<<*>>*'
		print -r -- "${${seen##*<<}%%>>*}"
		zpty -d shell
	E
}

@test "zsh completes commands, options, tasks, secrets and files" {
	need zsh
	start_tasks
	assert prints "leasefs store " in_zsh "leasefs sto"
	assert prints "leasefs rotate web --revoke-now " in_zsh "leasefs rotate web --r"
	assert prints "leasefs task rm web " in_zsh "leasefs task rm we"
	assert prints "leasefs store get app/db " in_zsh "leasefs store get a"
	assert prints "leasefs run -c leasefs.hcl " in_zsh "leasefs run -c lea"
	assert prints "leasefs-notify --spec=" in_zsh "leasefs-notify --sp"
}
