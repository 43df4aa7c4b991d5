#!/bin/sh
# Becomes the program in $1. It is here only because Terraform's own error for a missing one has no remedy.
if ! command -v "$1" >/dev/null; then
  echo "error: the program '$1' was not found" >&2
  echo "hint: install tillerman where Terraform runs, and put it on PATH or give its path in the module's 'binary'." \
    "A destroy uses the 'binary' of the last apply." >&2
  exit 127
fi
exec "$@"
