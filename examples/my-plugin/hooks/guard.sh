#!/bin/sh
if grep -q protected.txt; then
  echo "protected.txt is off limits" >&2
  exit 2
fi
