# bash completion for leasefs-notify(1). What is not an option falls to bash's own completion.

_leasefs_notify() {
	COMPREPLY=()
	[[ $2 == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *' -- '* ]] || return 0
	mapfile -t COMPREPLY < <(compgen -W "$("$1" --help | grep -oE -- '--[a-z][a-z-]*' | sort -u)" -- "$2")
}

complete -o default -F _leasefs_notify leasefs-notify
