#!/usr/bin/env bash
# Records what real test runners print when they exit 0: in none/ having executed no test, and in some/ having executed one.
# It needs pytest, pytest-xdist, cargo, cargo-nextest, go, node, jest, vitest and mocha on the PATH.
set -euo pipefail
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$out/none" "$out/some"
mkdir "$out/none" "$out/some"

# record KIND NAME COMMAND
record() {
  { echo "$ $3" && sh -c "$3" 2>&1; } | sed -e "s#$work##g" -e "s#$(dirname "$(command -v pytest)")/##g" >"$out/$1/$2.txt"
}
project() { mkdir "$work/$1" && cd "$work/$1"; }

project python
printf 'import pytest\n@pytest.mark.skip\ndef test_a(): pass\n' >test_skip.py
printf 'def test_a(): pass\n' >test_pass.py
printf 'def test_a(subtests):\n    with subtests.test(): pass\n' >test_sub.py
printf 'import pytest\n@pytest.mark.xfail\ndef test_a(): assert 0\n' >test_xfail.py
printf 'import warnings\ndef test_a(): warnings.warn("w")\n' >test_warn.py
for level in "" -v -q -qq; do
  record none "pytest-skipped$level" "pytest $level test_skip.py"
  record some "pytest-mixed$level" "pytest $level test_skip.py test_pass.py"
  record some "pytest-then-skipped$level" "pytest $level test_pass.py && pytest test_skip.py"
done
record none pytest-collect "pytest --collect-only test_pass.py"
record none pytest-collect-q "pytest -q --collect-only test_pass.py"
record none pytest-colour "pytest --color=yes test_skip.py"
record none pytest-deselected "pytest -k absent test_pass.py || true"
record none pytest-xdist "pytest -n 1 -q test_skip.py"
record some pytest-xdist "pytest -n 1 -qq test_pass.py && pytest -q test_skip.py"
record some pytest-uncaptured "pytest -qq -s test_pass.py && pytest -q test_skip.py"
record some pytest-subtests "pytest -q test_sub.py && pytest -q test_skip.py"
record some pytest-xfail "pytest -q test_xfail.py test_skip.py"
record some pytest-warning "pytest -q test_warn.py && pytest -q test_skip.py"

project unittest
header='import unittest\nclass T(unittest.TestCase):\n'
printf '%b' "$header" '  @unittest.skip("")\n  def test_a(self): pass\n' >skip.py
printf '%b' "$header" '  def test_a(self): pass\n' >good.py
printf '%b' "$header" '  @classmethod\n  def setUpClass(cls): raise unittest.SkipTest("")\n  def test_a(self): pass\n' >whole.py
printf '%b' "$header" '  def test_a(self):\n    for n in 0, 1:\n      with self.subTest(n): n and self.skipTest("")\n' >sub.py
record none unittest-empty "python3 -m unittest || true"
for level in "" -v; do
  record none "unittest-skipped$level" "python3 -m unittest $level skip"
  record none "unittest-class$level" "python3 -m unittest $level whole"
  record some "unittest-mixed$level" "python3 -m unittest $level skip good"
  record some "unittest-class$level" "python3 -m unittest $level whole good"
done
record some unittest-class-q "python3 -m unittest -q whole good"

project rust
mkdir src
printf '[package]\nname = "sample"\nedition = "2021"\n' >Cargo.toml
printf '#[test]\nfn runs() {}\n#[test]\n#[ignore]\nfn ignored() {}\n' >src/lib.rs
for level in "" -q; do
  record some "cargo$level" "cargo test $level"
  record none "cargo-filtered$level" "cargo test $level absent"
  record none "cargo-ignored$level" "cargo test $level ignored"
done
record some nextest "cargo nextest run && cargo test --doc"
record some nextest-colour "cargo nextest run --color always && cargo test --doc"
record none nextest-warn "cargo nextest run --no-tests=warn absent"
record none nextest-pass "cargo nextest run --no-tests=pass ignored"

project go
mkdir bare good skip
printf 'module sample\ngo 1.21\n' >go.mod
for package in bare good skip; do printf 'package %s\nfunc F() int { return 1 }\n' $package >$package/f.go; done
printf 'package good\nimport "testing"\nfunc TestA(t *testing.T) { F() }\nfunc BenchmarkA(b *testing.B) {}\n' >good/f_test.go
printf 'package skip\nimport "testing"\nfunc TestA(t *testing.T) { t.Skip() }\n' >skip/f_test.go
for level in "" -v -cover -json; do
  record none "go-bare$level" "go test $level ./bare"
  record none "go-filtered$level" "go test $level -run Absent ./good"
  record some "go-mixed$level" "go test $level ./..."
done
record some go-cached "go test ./..."
record some go-bench "go test -run Absent -bench . -benchtime 1x ./good ./bare"
record some go-verbose-then-plain "go test -v ./skip && go test ./good"
record none go-skipped-v "go test -v ./skip"
record none go-skipped-json "go test -json ./skip"

project javascript
echo '{}' >package.json
echo 'it.skip("a", () => {})' >skip.test.js
echo 'it("a", () => {})' >good.test.js
record none jest-empty "jest --passWithNoTests absent"
record none jest-skipped "jest skip"
record some jest-mixed "jest --colors && jest --passWithNoTests absent"
record none vitest-empty "vitest run --globals --passWithNoTests absent"
record none vitest-skipped "vitest run --globals skip"
record some vitest-mixed "vitest run --globals && vitest run --globals skip"
record none mocha-skipped "mocha skip.test.js"
record none mocha-filtered "mocha --grep absent good.test.js"
record some mocha-mixed "mocha good.test.js && mocha skip.test.js"
record some mocha-tap "mocha --reporter tap good.test.js && mocha skip.test.js"
record some mocha-json "mocha --reporter json good.test.js && mocha skip.test.js"

project node
record none node-empty "node --test"
echo 'require("node:test").skip("a", () => {})' >skip.test.js
echo 'require("node:test")("a", () => {})' >good.test.js
for reporter in tap spec; do
  record none "node-skipped-$reporter" "node --test --test-reporter $reporter skip.test.js"
  record some "node-mixed-$reporter" "node --test --test-reporter $reporter"
done
record some node-dot "node --test --test-reporter dot good.test.js && node --test skip.test.js"
