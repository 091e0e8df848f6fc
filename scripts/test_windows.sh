#!/usr/bin/env bash
# Runs the Blender and command-line tests on Windows Python under Wine.
# Usage: scripts/test_windows.sh 5.0|5.2 [PYTEST ARGUMENTS]
# Needs root, debootstrap, micromamba, uv, and morphnode installed in .venv. It keeps about 5 GB in the cache.
set -euo pipefail
cd "$(dirname "$0")/.."
blender=${1:?Name a Blender: 5.0 or 5.2}
shift
case $blender in
  5.0) python=3.11 runtime=onnxruntime-gpu==1.20.2 ;; # what its old C++ runtime can load
  *) python=3.13 runtime=onnxruntime-gpu ;;
esac
cache=${XDG_CACHE_HOME:-$HOME/.cache}
system=$cache/morphnode-wine
prefix=/python-for-$blender like_blender=/like-blender-$blender

install_wine() { # Debian 13 has Wine 10
  debootstrap --variant=minbase --include=wine,wine64 trixie "$system"
}

# blender.exe has its own OpenImageIO, and loads its own C++ runtime before any add-on.
make_like_blender() {
  rm -rf "$system$like_blender"
  cp -al "$system$prefix" "$system$like_blender"
  rm -r "$system$like_blender"/Lib/site-packages/{OpenImageIO,openimageio-*}
  printf '%s\n' "bpy/$blender/python/lib/site-packages" \
    "import os; os.add_dll_directory('Z:$like_blender/Lib/site-packages/bpy')" >"$system$like_blender/Lib/site-packages/blender.pth"
  if [ "$blender" = 5.0 ]; then
    [ -d "$system/runtime" ] || windows_packages "$system/runtime" --no-deps vc14_runtime=14.29.30139
    cp --remove-destination "$system"/runtime/*.dll "$system$like_blender"
  fi
}

windows_packages() {
  micromamba create -q -y --platform win-64 -c conda-forge -p "$@" >/dev/null
}

[ -L "$system/usr/bin/wine" ] || install_wine >/dev/null
[ -f "$system$prefix/python.exe" ] || windows_packages "$system$prefix" "python=$python"
uv pip install -q --python-platform windows --python-version $python --target "$system$prefix/Lib/site-packages" \
  --reinstall-package morphnode ".[test]" "bpy==$blender.*" --overrides <(echo "$runtime")
make_like_blender

# Download outside Wine, so that it needs no network.
.venv/bin/python - <<'PYTHON'
from morphnode.model.default import build_default_graphs
from morphnode_export.addon.wheels import PLATFORM_TAGS, fetch_wheels

build_default_graphs()
for platform in PLATFORM_TAGS:
    fetch_wheels(platform, cuda=False)
PYTHON

shared=(
  "$PWD:/project"
  "${HF_HUB_CACHE:-${HF_HOME:-$cache/huggingface}/hub}:/hub"
  "$cache/morphnode/wheels:/root/.wine/drive_c/users/root/AppData/Local/morphnode/Cache/wheels"
  /proc:/proc /sys:/sys /dev:/dev
)
# numpy needs Microsoft's own runtime libraries, which Wine would otherwise replace.
native=ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1
inside=(env -i -C /project HOME=/root PATH=/usr/bin LANG=C.UTF-8 XDG_RUNTIME_DIR=/run WINEDEBUG=-all
  "WINEDLLOVERRIDES=$native=n,b;winedbg.exe,mscoree,mshtml=" HF_HUB_CACHE=Z:/hub HF_HUB_OFFLINE=1
  PYTHONPYCACHEPREFIX=C:/pycache wine)

run_inside() {
  for pair in "${shared[@]}"; do
    mkdir -p "$system${pair##*:}"
    mount --rbind "${pair%:*}" "$system${pair##*:}"
  done
  chroot "$system" "${inside[@]}" "$1/python.exe" -m pytest -q -n 2 -p no:cacheprovider "${@:2}"
}
# The mounts last only as long as this namespace. Wine's Python needs pipes, not a terminal.
run_tests() {
  unshare --mount bash -ec "$(declare -p system shared inside; declare -f run_inside); run_inside \"\$@\"" bash "$@" \
    </dev/null 2>&1 | cat
}

failed=0
run_tests "$like_blender" -m "not one_blender" tests/blender tests/core/test_cpp_runtime.py "$@" || failed=1
run_tests "$prefix" tests/cli "$@" || failed=1
exit $failed
