# 1,000 simulated hosts, and a Vault that comes back from a seal.

# simulate MINUTES: sets the figures.
simulate() {
	"$BUILD_DIR/obj/sim" "$REPO/tests/sim/tasks.hcl" load 1000 "$1" >report
	rest=$(awk '/^At rest/ { print $(NF - 1) }' report)
	busiest=$(awk '/^(The first|From then)/ && $NF > n { n = $NF } END { print n }' report)
	ended=$(sed -n 's/^Leases that ended.*: //p' report)
	lost=$(sed -n 's/^Leases lost.*: //p' report)
	times=$(rounded "$(calc "$busiest / $rest")")×
}

simulate 10
row "A fleet's busiest second after a seal of 10 minutes" "$busiest requests; $lost leases lost" \
	"at rest: $rest" "$times" '5×, and none lost' "$busiest <= 5 * $rest && $lost == 0"
simulate 35
row "The same after 35 minutes, in which $ended leases ended" "$busiest requests; $lost more lost" \
	"at rest: $rest" "$times" 'none lost' "$lost == 0"
