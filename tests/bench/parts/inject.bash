# From submitting a job to its task's first output: injected, and on Nomad's own templates.
# shellcheck source=/dev/null
source "$REPO/tests/e2e/lib/inject.bash"
sandbox_host_start docker nomad

# job DRIVER SETTINGS
job() {
	job_json - <<-EOT
		job "web" {
		  group "web" {
		    task "web" {
		      driver      = "$1"
		      kill_signal = "SIGKILL"
		      vault {}
		      config {
		        $2
		        command = "sh"
		        args    = ["-c", "read -r key </secrets/key; echo \$WORD \$key >/alloc/data/output; exec sleep 600"]
		      }
		      template {
		        destination = "secrets/env"
		        env         = true
		        data        = "WORD={{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }}"
		      }
		      template {
		        destination = "secrets/key"
		        data        = "{{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }}"
		      }
		    }
		  }
		}
	EOT
}

has_written() {
	output=$(compgen -G "$NOMAD_DIR/data/alloc/*/alloc/data/output") && [[ -s $output ]]
}

# measure DRIVER WAY
measure() {
	local output began=$EPOCHREALTIME
	nomad_api PUT jobs "$(<"$1-$2.json")" >/dev/null
	eventually has_written
	assert prints 'value value' cat "$output"
	sample "$1-$2" "$(calc "($(stat -c %.6Y "$output") - $began) * 1e3")"
	rm "$output"
	job_remove web
}

round() {
	local driver
	for driver in docker exec; do
		measure "$driver" nomad
		measure "$driver" injected
	done
}

job docker "image = \"$BUSYBOX_IMAGE\""$'\nnetwork_mode = "none"' >docker-nomad.json
job exec '' >exec-nomad.json
for driver in docker exec; do
	leasefs inject --strict <"$driver-nomad.json" >"$driver-injected.json" 2>>inject.log
done
RUNS=$((2 * RUNS + 1)) repeat round
for driver in docker exec; do
	compare "Start of an injected \`$driver\` job to its first output" ms "$driver-injected" "Nomad's templates" "$driver-nomad" 1×
done
leave_scope
