# shellcheck shell=sh disable=SC2154,SC2317
# Runs the task named $1. The driver puts `program`, `check_properties`, `put_file`, `notes`
# and `driver_architecture` in front of this text.
# Hadoop tells its client only a task's exit code, so a failing task leaves its error message where
# the driver can read it. This is shell so that it works even if our program cannot start.

# require NAME ACTUAL EXPECTED. A property that the site marks final overrides the job's value.
require() {
  [ "${2:-$3}" = "$3" ] && return
  echo "the cluster's final property $1 is '$2', which can lose records; it must be '$3'" >&2
  return 1
}

log=stderr.$$
exec 3>&1
code=$({ { { check_properties && "$program" task "$1"; } 2>&1 >&3; echo $? >&4; } | tee "$log" >&2; } 4>&1)
if [ "$code" != 0 ]; then
  message=$(grep -av '^reporter:' "$log" | tail -n 5 | tr '\n' ' ')
  if [ "$code" = 126 ] && [ "$(uname -m)" != "$driver_architecture" ]; then
    message="${message}(the node is $(uname -m); give --task-driver a build for it)"
  fi
  attempt=${mapreduce_task_attempt_id:-unknown}
  printf '%s\t%s failed: %s\n' "$attempt" "$1" "${message:-exit code $code}" |
    put_file "$notes$attempt" >&2
fi
rm -f "$log"
exit "${code:-1}"
