# shellcheck shell=bash disable=SC2154 # work.bash sets `command`
# A service that takes 3 s to start gets 100 requests a second through three rotations, five ways.
servers_start
postgres_start
nomad_start
db_role app 60s 60s
declare -A ports=([plain]=8081 [listen]=8082 [overlap]=8083 [agent]=8084 [nomad]=8085)

nomad_service() {
	nomad_run - 2>>"$T/submit.log" <<-EOT
		job "web" {
		  group "web" {
		    task "web" {
		      driver = "raw_exec"
		      vault {}
		      env {
		        PGHOST       = "$PGHOST"
		        PGDATABASE   = "$PGDATABASE"
		        PGSSLMODE    = "$PGSSLMODE"
		        PGGSSENCMODE = "$PGGSSENCMODE"
		      }
		      template {
		        destination = "secrets/env"
		        env         = true
		        data        = "{{ with secret \"database/creds/app\" }}PGUSER={{ .Data.username }}\nPGPASSWORD={{ .Data.password }}{{ end }}"
		      }
		      config {
		        command = "$1"
		        args    = $(jq -cn '$ARGS.positional' --args -- "${@:2}")
		      }
		    }
		  }
		}
	EOT
}

service_start() {
	local address=127.0.0.1:${ports[$1]} side=leasefs settings=
	local service=("$BIN/http-service" -d -s 3000 -l "$address" /dev/null)
	case $1 in
	nomad) nomad_service "${service[@]}" && return ;;
	agent) side=agent ;;
	listen) settings="listen = [\"$address\"]" ;;
	overlap) settings="listen = [\"$address\"]"$'\noverlap = true\n'"ready { http = \"http://$address/\" }" ;;
	esac
	fresh_scope
	TASK_SETTINGS=$settings database_task "$side" app "${service[@]}"
	background subject "${command[@]}"
}

# rotations WAY: "LOST LONGEST_WAIT" for each, from one user's first answer to the next one's.
rotations() {
	grep -v ^total "$1.log" | sort -sn -k3,3 | awk '
		$1 != "ok" { lost++ }
		$1 == "ok" && $2 > longest { longest = $2 }
		$1 == "ok" && !seen[$4]++ {
			if (users++) print lost + 0, longest + 0
			lost = longest = 0
		}'
}

for way in "${!ports[@]}"; do (service_start "$way"); done
for way in "${!ports[@]}"; do
	eventually -t 60 curl -fsS "http://127.0.0.1:${ports[$way]}/"
	background "$way" http-load "http://127.0.0.1:${ports[$way]}/" 100
done
for way in "${!ports[@]}"; do
	until (($(rotations "$way" | wc -l) >= 3 || SECONDS > 400)); do sleep 3; done
done
for way in "${!ports[@]}"; do
	stop "$way"
	rotations "$way" | sed -n 1,3p >"$way.rotations"
	assert prints 3 count_lines "$way.rotations"
	while read -r lost longest; do
		sample "lost-$way" "$lost"
		sample "wait-$way" "$longest"
	done <"$way.rotations"
done
nomad_purge

beside="Agent's \`exec\`: $(shown lost-agent); Nomad's template: $(shown lost-nomad)"
row 'Requests lost per rotation, at 100 a second, by a service that takes 3 s to start' \
	"plain: $(shown lost-plain); \`listen\`: $(shown lost-listen); \`overlap\`: $(shown lost-overlap)" \
	"$beside" '' "none with \`listen\` or \`overlap\`" "$(most lost-listen) + $(most lost-overlap) == 0"
row "The longest wait for an answer in a rotation, with \`overlap\`" "$(shown wait-overlap ms)" \
	"\`listen\` alone: $(shown wait-listen ms)" "$(ratio wait-overlap wait-listen)" 'under 300 ms' \
	"$(most wait-overlap) < 300"
