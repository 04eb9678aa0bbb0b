#!/usr/bin/env bash
# Plays the installer that it is linked as, slowly. It notes each install, and fails while $DESK/broken exists.
name=${0##*/}
[[ $name != apt-get ]] || exit 0
echo "$name" >>"$DESK/calls"
sleep 0.3
[[ ! -e $DESK/broken ]] || exit 1
case $name in
  python3) mkdir -p "${!#}/bin" && ln -sf /bin/true "${!#}/bin/pip" ;;
  micromamba) while shift; do [[ $1 != --prefix ]] || exec mkdir -p "$2"; done ;;
esac
