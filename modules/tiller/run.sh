# Generated from templates/run.sh.j2 in tillerman's repository.

# shellcheck shell=sh
# Runs its arguments. Terraform's own error for a missing program does not say what to do.
if [ "$1" = --if-installed ]; then
  shift
  command -v "$1" >/dev/null || exec echo '{"changed": "false"}'
fi
if ! command -v "$1" >/dev/null; then
  echo "error: the program '$1' was not found" >&2
  echo "hint: install tillerman where Terraform runs, and put it on PATH or give its path in the module's 'binary'." \
    "A destroy uses the 'binary' of the last apply." >&2
  exit 127
fi
exec "$@"
