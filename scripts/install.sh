# The ways in which the scripts install what they need, on Debian or Ubuntu. They source this file.

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# from_apt PACKAGE...: installs those that are missing.
from_apt() {
    local package status missing=()
    for package in "$@"; do
        status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
        [ "$status" = installed ] || missing+=("$package")
    done
    if [ ${#missing[@]} = 0 ]; then return; fi
    echo "installing: ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# from_pip DIR PACKAGE...: a virtual environment with those of PyPI's packages that it lacks.
from_pip() {
    if [ ! -x "$1/bin/pip" ]; then /usr/bin/python3 -m venv "$1"; fi
    "$1/bin/pip" install -q --only-binary :all: "${@:2}"
}

# from_conda DIR PACKAGE...: a fresh environment with conda-forge's packages.
from_conda() {
    local prefix=$PWD/$1
    shift
    rm -rf "$prefix"
    if command -v micromamba >/dev/null; then
        micromamba create -y -q -p "$prefix" -c conda-forge "$@"
        return
    fi
    /usr/bin/python3 -m venv installer
    installer/bin/pip install -q py-rattler
    installer/bin/python - "$prefix" "$@" <<'PYTHON'
import asyncio, sys
from rattler import VirtualPackage, install, solve

async def main(prefix: str, *wanted: str) -> None:
    records = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
PYTHON
}
