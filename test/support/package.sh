#!/bin/bash
# package.sh dist|deb FOLDER: builds the PGXN archive or the Debian package into FOLDER.
#
# Both are made from a copy of the sources, stamped with the version in kproducer.control.
set -euo pipefail
umask 022

output=$(readlink -f "$2")
name=kproducer-$EXTVERSION
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cd "$(dirname "$0")/../.."
mkdir "$work/$name"
tar -c --exclude='*.[od]' --exclude=__pycache__ --exclude="kproducer--$EXTVERSION.sql" \
	Makefile kproducer.control ./*.md META.json debian docs expected packaging sql src test |
	tar -x -C "$work/$name"
cd "$work/$name"
sed -i "s/@VERSION@/$EXTVERSION/" META.json

case $1 in
dist)
	cd .. && python3 -m zipfile -c "$output/$name.zip" "$name"
	echo "$output/$name.zip"
	;;
deb)
	cat >debian/changelog <<-END
		kproducer ($EXTVERSION) unstable; urgency=medium

		  * See CHANGELOG.md.

		 -- $(sed -n 's/^Maintainer: //p' debian/control.in)  $(date -R)
	END
	unset MAKEFLAGS MAKELEVEL
	PG_SUPPORTED_VERSIONS=$("$PG_CONFIG" --version | grep -oE '[0-9]+' | head -1)
	export PG_SUPPORTED_VERSIONS
	cp debian/control.in debian/control
	{ pg_buildext updatecontrol && dpkg-buildpackage -b -uc; } >../log 2>&1 ||
		{ tail -40 ../log; exit 1; }
	for package in ../*-kproducer_*.deb; do
		cp "$package" "$output"
		echo "$output/${package#../}"
	done
	;;
esac
