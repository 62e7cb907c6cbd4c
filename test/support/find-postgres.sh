#!/bin/bash
# Prints the path of pg_config for PostgreSQL $1: Debian's if installed, or else conda-forge's,
# which it puts under the folder $2 because it cannot be copied from elsewhere.
set -euo pipefail
umask 022

debian=/usr/lib/postgresql/$1/bin
conda=$2/postgresql-$1

if [[ -x $debian/initdb && -x $debian/pg_config ]]; then
	echo "$debian/pg_config"
	exit
fi
if [[ ! -x $conda/bin/pg_config ]]; then
	if ! command -v micromamba >/dev/null; then
		echo "Install postgresql-$1 and postgresql-server-dev-$1, or micromamba." >&2
		exit 1
	fi
	echo "Installing PostgreSQL $1 from conda-forge into $conda" >&2
	micromamba create -qy -p "$conda" --override-channels -c conda-forge "postgresql=$1" >&2
	# It was built on a glibc that had this header, which later ones merged into locale.h.
	echo '#include <locale.h>' >"$conda/include/xlocale.h"
fi
echo "$conda/bin/pg_config"
