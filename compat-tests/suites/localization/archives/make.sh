#!/usr/bin/env bash
# Writes the sample archives in this directory with the tools that users have: GNU tar, bsdtar (the
# tar of macOS and Windows), Info-ZIP, 7-Zip, jar, git and Python. The samples are committed, so no
# test needs these tools. After a change, run `cargo xtask compat --record localization/archives`.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LC_ALL=C.UTF-8 TZ=Asia/Tokyo
out=$work/out
mkdir "$out" "$work/tree" "$work/plain" "$work/holes" "$work/odd"

stamp() { find . -exec touch -h -d '2020-02-03 04:05:07.123456789' {} +; }
gnu_tar() { tar --sort=name --owner=0 --group=0 --numeric-owner "$@"; }

cd "$work/plain"
mkdir -p bin empty
seq 300 >bin/tool
chmod 4755 bin/tool
echo wool >'é 毛.txt'
: >nothing
stamp

cd "$work/tree"
cp -a ../plain/. .
long=$(printf 'long%.0s' {1..20})
mkdir "$long"
echo far >"$long/$long"
ln -s "$long/$long" far
ln -s bin/tool relative
ln -s ../nothing bin/upward
ln -s /bin/sh absolute
ln -s missing dangling
ln bin/tool second-name
stamp
chmod 555 bin
for format in gnu pax; do
    gnu_tar --format=$format -czf "$out/gnu-tar-$format.tar.gz" .
done
gnu_tar --format=ustar -czf "$out/gnu-tar-ustar.tgz" bin "$long"
gnu_tar --format=v7 -b1 -cf "$out/gnu-tar-v7.tar" bin empty
gnu_tar --label=backup --listed-incremental="$work/snapshot" \
    -czf "$out/gnu-tar-incremental.tgz" bin empty
gnu_tar -P --transform 's,^,/opt/,S' -czf "$out/gnu-tar-absolute.tgz" bin/tool second-name
# Like the tar of macOS, this pads what it writes to a pipe with zeros.
bsdtar -czf - bin empty relative | cat >"$out/bsdtar-pipe.tgz"
bsdtar --format=pax -czf "$out/bsdtar-pax.tgz" bin far "$long" 'é 毛.txt'
zip -qry "$out/info-zip-links.zip" bin relative
(
    export GIT_DIR=$work/git GIT_WORK_TREE=$PWD GIT_COMMITTER_DATE='2020-02-03 04:05:07'
    git init -q
    git add bin relative
    git -c user.name=sample -c user.email=sample@example.org commit -qm sample
    git archive -o "$out/git.tar.gz" HEAD
    git archive -o "$out/git.zip" HEAD
)
chmod 755 bin

cd "$work/holes"
for kilobytes in 64 128 192 256 320 384; do
    truncate -s ${kilobytes}K table
    printf data >>table
done
truncate -s 3M table
truncate -s 100K void
printf end >>table
stamp
gnu_tar --sparse --format=gnu -czf "$out/sparse-gnu.tgz" table void
for version in 0.0 0.1 1.0; do
    gnu_tar --sparse-version=$version --format=pax -czf "$out/sparse-pax-$version.tgz" table void
done
bsdtar -czf "$out/sparse-bsdtar.tgz" table void

cd "$work/odd"
mkdir lib
echo 1 >lib/a
echo 2 >changed
ln -s lib lib64
mkfifo pipe
stamp
touch -d '1960-01-01 00:00:00.25' early
gnu_tar -czf "$out/gnu-tar-pipe.tgz" pipe
gnu_tar -czf "$out/gnu-tar-times.tgz" early
gnu_tar --format=pax -czf "$out/gnu-tar-times-pax.tgz" early
gnu_tar --no-recursion -czf "$out/gnu-tar-through-link.tgz" lib lib64 lib64/a
gnu_tar -cf "$work/appended.tar" changed lib/a lib/a
rm changed
mkdir changed
stamp
gnu_tar -rf "$work/appended.tar" changed
gzip -n <"$work/appended.tar" >"$out/gnu-tar-appended.tgz"
{ head -c 700 "$work/appended.tar" | gzip -n; tail -c +701 "$work/appended.tar" | gzip -n; echo signature; } \
    >"$out/gzip-members-and-trailer.tgz"

cd "$work/plain"
zip -qr "$out/info-zip.zip" .
zip -qrX0 "$out/info-zip-stored.zip" .
zip -qr -fz "$out/info-zip-64.zip" .
zip -qr -Z bzip2 "$out/info-zip-bzip2.zip" .
zip -q - bin/tool | cat >"$out/info-zip-pipe.zip"
zip -q -P secret "$out/info-zip-encrypted.zip" bin/tool
bsdtar -a -cf "$out/bsdtar.zip" bin empty nothing 'é 毛.txt'
for method in Deflate Deflate64 BZip2 LZMA; do
    7z a -bso0 -tzip -mm=$method "$out/7-zip-${method,,}.zip" .
done
jar --create --date 2020-02-03T04:05:06Z --file "$out/jar.jar" .
jar -c0Mf "$out/jar-stored.jar" .
cp "$out/jar.jar" "$out/jar-named.zip"
cp "$out/info-zip.zip" "$out/info-zip-named.jar"
python3 -m zipfile -c "$out/python.zip" bin empty nothing 'é 毛.txt'
python3 "$here/make.py" "$out"

rm -rf "$here/samples"
cp -r "$out" "$here/samples"
