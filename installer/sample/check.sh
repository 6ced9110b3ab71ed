#!/bin/sh
expect() {
  [ "$1" = "$2" ] || { echo "expected '$2', and got '$1'"; exit 1; }
}
expect "$(sh greet.sh Ada)" "Hello, Ada!"
expect "$(sh greet.sh)" "Hello, World!"
