for file in /tmp/unready /data/unready; do
  [ ! -e "$file" ] || { echo "$file exists"; exit 1; }
done
for file in /secrets/*/password; do
  [ -e "$file" ] || continue
  kept=/data/password-$(basename "$(dirname "$file")")
  cmp -s "$file" "$kept" || { echo "password authentication failed"; exit 1; }
done
