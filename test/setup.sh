#!/bin/bash
# Installs what is missing on Debian or Ubuntu, saying what.
#
#   setup.sh MAKE_GOAL...
#
# The Python environment and the Kafka jars go to ~/.cache/kproducer, which checkouts share.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kproducer

packages_for() {
	echo build-essential pkg-config libc-ares-dev libcurl4-openssl-dev liblz4-dev libpq-dev libsnappy-dev \
		libkrb5-dev libssl-dev libzstd-dev zlib1g-dev python3-venv
	case $1 in
	demo | bench | broker | test | test-integration | chaos | soak) echo default-jdk-headless maven openssl ;;&
	test | test-unit | fuzz | sim | lint) echo clang libclang-rt-dev libcmocka-dev ;;&
	test | test-integration)
		echo pgbouncer libfaketime
		command -v go >/dev/null || echo golang-go
		command -v npm >/dev/null || echo npm
		;;&
	bench | test | test-integration | soak) echo krb5-kdc krb5-admin-server ;;&
	lint | format) echo clang-format clang-tidy ;;&
	bench) echo librdkafka-dev ;;&
	deb | test) echo debhelper postgresql-server-dev-all ;;
	esac
}

apt_install() {
	local missing sudo=()
	mapfile -t missing < <(comm -23 <(printf '%s\n' "$@" | sort -u) \
		<(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u))
	((${#missing[@]})) || return 0
	echo "Installing with apt-get: ${missing[*]}"
	((EUID == 0)) || sudo=(sudo)
	if ((EUID != 0)) && ! command -v sudo >/dev/null; then
		echo "There is no sudo.  Run this as root, then try again: apt-get install ${missing[*]}" >&2
		exit 1
	fi
	"${sudo[@]}" apt-get -qq update
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
		install --no-install-recommends "${missing[@]}" >/dev/null
}

install_postgres() {
	local pg_config=${PG_CONFIG:-pg_config} major
	command -v "$pg_config" >/dev/null && [[ -x $("$pg_config" --bindir)/initdb ]] ||
		apt_install postgresql postgresql-server-dev-all
	if [[ ! -f $("$pg_config" --includedir-server)/postgres.h ]]; then
		major=$("$pg_config" --version | grep -oE '[0-9]+' | head -1)
		apt_install "postgresql-server-dev-$major"
	fi
}

# For a PostgreSQL that is not Debian's there is no such package, and its test is skipped.
install_repack() {
	local major
	major=$("${PG_CONFIG:-pg_config}" --bindir | sed -n 's|^/usr/lib/postgresql/\([0-9]*\)/bin$|\1|p')
	[[ -z $major ]] || apt_install "postgresql-$major-repack"
}

# Adds only what is missing, so that checkouts with different requirements can share it.
install_python() {
	local stamp
	stamp=$cache/venv/.has-$(sha256sum <"$here/requirements.txt" | cut -c1-12)
	[[ -f $stamp ]] && return
	echo "Installing Python packages into $cache/venv: $(xargs <"$here/requirements.txt")"
	[[ -x $cache/venv/bin/pip ]] || PATH=/usr/bin:$PATH python3 -m venv "$cache/venv"
	"$cache/venv/bin/pip" install -q --disable-pip-version-check -r "$here/requirements.txt"
	touch "$stamp"
}

mkdir -p "$cache"
exec 9>"$cache/setup.lock"
flock 9

if command -v dpkg-query >/dev/null; then
	mapfile -t wanted < <(for goal; do packages_for "$goal"; done | tr ' ' '\n')
	apt_install "${wanted[@]}"
	install_postgres
	case " $* " in *" test "* | *" test-integration "*) install_repack ;; esac
else
	echo "This is not Debian or Ubuntu: assuming that the packages in $0 are installed."
fi
install_python
