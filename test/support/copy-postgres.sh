#!/bin/bash
# Makes a private PostgreSQL under the folder $1, for "make install DESTDIR=$1" to add to.
#
# The server looks for extensions relative to its own executable, after resolving links.  So the
# programs that start a server are copied, and everything else is linked.
set -euo pipefail

config() { "${PG_CONFIG:-pg_config}" "$1"; }
bindir=$(config --bindir)
[[ $1$bindir/postgres -nt $bindir/postgres ]] && exit

rm -rf "$1"
for folder in "$bindir" "$(config --pkglibdir)" "$(config --sharedir)"; do
	mkdir -p "$1$folder"
	cp -Rsn "$folder/." "$1$folder"
done
find "$1" -name 'kproducer*' -type l -delete
cp --remove-destination "$bindir"/{initdb,pg_ctl,pg_upgrade,postgres} "$1$bindir"
