# Shared by the scripts that set up environments. Sourced, not run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
mkdir -p "$root/.envs"
touch "$root/.envs/COLCON_IGNORE"

log_message() { echo "[$(basename "$0")] $*" >&2; }

# run_if_changed STAMP STEP < RECIPE: run the function STEP unless it last succeeded with this recipe.
# Concurrent callers wait for the one that got there first.
run_if_changed() {
  local stamp=$1 step=$2 expected_hash
  expected_hash=$({ cat; declare -f "$step"; echo "$root"; } | sha256sum)
  mkdir -p "$(dirname "$stamp")"
  (
    flock 7
    if [[ ! -f $stamp || $(<"$stamp") != "$expected_hash" ]]; then
      rm -f "$stamp"
      "$step" >&2
      echo "$expected_hash" >"$stamp"
    fi
  ) 7>"$stamp.lock" </dev/null
}

# create_venv PYTHON OPTION...: an empty environment in $venv.
create_venv() {
  "$1" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
  "$1" -m venv --clear "${@:2}" "$venv"
}

pip_install() { "$venv/bin/pip" install --quiet --quiet --no-compile "$@"; }

# apt_install NAME...: install those that are missing.
apt_install() {
  local missing=() name as_root=(env DEBIAN_FRONTEND=noninteractive)
  for name; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>&1) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  log_message "installing with apt: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  (
    flock 7
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" apt-get -qq install --no-install-recommends "${missing[@]}"
  ) 7>"$root/.envs/apt.lock" >"$root/.envs/apt.log"
}
