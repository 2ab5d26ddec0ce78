# bash completion for leasefs(1). Commands and options are read from --help, so they stay current.

# Names may hold anything, so they are compared and quoted, and never expanded by compgen.
_leasefs_offer() {
	local word
	while IFS= read -r word; do
		[[ $word != "$current"* ]] || COMPREPLY+=("$(printf %q "$word")")
	done
}

_leasefs_files() {
	compopt -o filenames 2>/dev/null
	mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}

_leasefs_tasks() {
	"$program" "${state[@]}" status 2>/dev/null | sed -n '/^$/ { n; s/: [^:]*$//p; }'
}

_leasefs_paths() {
	"$program" "${state[@]}" store ls 2>/dev/null </dev/null
}

_leasefs_operands() {
	case ${words[*]} in
	'') "$program" --help | sed -n 's/^  \([a-z]\{1,\}\)  .*/\1/p' ;;
	task) printf '%s\n' add rm ;;
	store) printf '%s\n' put patch import export edit get ls rm generate ;;
	keyring) printf '%s\n' ls rotate rekey prune verify ;;
	status | wait | refresh | rotate | attach | 'task rm') _leasefs_tasks ;;
	'store '*) ((${#words[@]} > 2)) || _leasefs_paths ;;
	esac
}

_leasefs() {
	local program=$1 current=$2 previous=$3 state=() words=() i
	local with_value='^(-c|--(config|task|secret|provider|block|at|pid|timeout|ttl|max-ttl|key-file|state-dir|audience|auth-mount|leave))$'
	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			if ((i + 1 == COMP_CWORD)); then _leasefs_files -c; else _leasefs_files -f; fi
			return
		elif [[ ${COMP_WORDS[i]} =~ $with_value ]]; then
			previous=${COMP_WORDS[i]}
			[[ ${COMP_WORDS[i + 1]} != = ]] || i=$((i + 1))
			i=$((i + 1))
			((i < COMP_CWORD)) || break
			[[ $previous != --state-dir ]] || state=(--state-dir "${COMP_WORDS[i]}")
		elif [[ ${COMP_WORDS[i]} != -* ]]; then
			words+=("${COMP_WORDS[i]}")
		fi
		previous=
	done
	case $previous:${words[*]}:$current in
	-c:* | --config:* | --key-file:* | ':task add:'[!-]* | ':task add:') _leasefs_files -f ;;
	--at:* | --state-dir:* | :mount:[!-]* | :mount:) _leasefs_files -d ;;
	:convert:[!-]* | :convert: | ':store import '*:[!-]* | ':store import '*:) _leasefs_files -f ;;
	--secret:*) _leasefs_offer < <(_leasefs_paths) ;;
	--provider:*) _leasefs_offer < <(printf '%s\n' local vault nomad consul) ;;
	-*) ;;
	*:-*)
		_leasefs_offer < <({
			"$program" "${words[@]:0:1}" --help 2>/dev/null | sed '/^Example/,$d'
			echo --help --state-dir
		} | grep -oE -- '--[a-z][a-z-]*' | sort -u)
		;;
	*) _leasefs_offer < <(_leasefs_operands) ;;
	esac
}

complete -F _leasefs leasefs
