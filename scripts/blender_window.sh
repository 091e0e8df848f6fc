#!/usr/bin/env bash
# Runs a Blender that has a window, for tests/window and the manual's screenshots. No bpy module opens one.
# Usage: scripts/blender_window.sh [BLENDER ARGUMENTS], with an X server on $DISPLAY.
# $BLENDER names one that is installed. Otherwise Debian unstable's is put in the cache, which takes root,
# debootstrap, two minutes and 1.7 GB. That one sees only this checkout and the temporary directory.
set -euo pipefail
if [ -n "${BLENDER:-}" ]; then exec "$BLENDER" "$@"; fi
rootfs=${XDG_CACHE_HOME:-$HOME/.cache}/morphnode-blender
checkout=$(cd "$(dirname "$0")/.." && pwd)
packages=(blender python3-{cattr,numpy,requests} libopenblas0-pthread
  libgl1 libgl1-mesa-dri libglx-mesa0 libegl1 libegl-mesa0 libxi6 libxfixes3 libxxf86vm1)

install_blender() {
  rm -rf --one-file-system "$rootfs"  # what an interrupted set-up left
  debootstrap --variant=minbase sid "$rootfs"
  # Mirrors of unstable lag. Signatures are checked all the same.
  chroot "$rootfs" apt-get update -o Acquire::Check-Valid-Until=false
  DEBIAN_FRONTEND=noninteractive chroot "$rootfs" apt-get install -y --no-install-recommends "${packages[@]}"
  touch "$rootfs/.complete"
}

run_in_chroot() {
  for directory in /dev /proc /sys "$checkout" "${TMPDIR:-/tmp}"; do
    mkdir -p "$rootfs$directory"
    mount --rbind "$directory" "$rootfs$directory"
  done
  exec chroot "$rootfs" blender "$@"
}

[ -f "$rootfs/.complete" ] || install_blender >/dev/null
export rootfs checkout
exec unshare --mount bash -ec "$(declare -f run_in_chroot); run_in_chroot \"\$@\"" blender "$@"
