# Sourced by the other scripts. `use_environment DIR EXTRAS GROUP...` installs the clone into a
# virtual environment, unless that is up to date, and puts it on the PATH.
cd "$(dirname "$0")/.."

use_environment() {
    folder=$PWD/$1 project=.$2
    shift 2
    groups=$(for group in "$@"; do printf ' --group %s' "$group"; done)
    # The kernel is built by the install, so a change to it needs another.
    kernel="streamsplit/engines/*.pyx streamsplit/engines/*.pxi"
    inputs=$(cat pyproject.toml setup.py $kernel; echo "$PWD$project$groups")
    stamp=$folder/installed-$(printf %s "$inputs" | cksum | tr ' ' -)
    if [ ! -e "$stamp" ]; then
        echo "Installing into $folder" >&2
        [ -x "$folder/bin/pip" ] || "${PYTHON:-python3}" -m venv "$folder"
        # Dependency groups need pip 25.1.
        "$folder/bin/python" -m pip install --quiet 'pip>=25.1'
        "$folder/bin/python" -m pip install --quiet --editable "$project" $groups
        touch "$stamp"
    fi
    PATH=$folder/bin:$PATH
}

# With every driver, and the tools that check the code.
use_full_environment() {
    use_environment .venv '[chdb,delta,excel,iceberg,mysql,plot,postgres,sklearn,spark,trino]' \
        test servers lint
}
