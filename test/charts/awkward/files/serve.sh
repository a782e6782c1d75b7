# Keeps each password on first use, as a database does, and then waits to be stopped.
for file in /secrets/*/password; do
  [ -e "$file" ] || continue
  kept=/data/password-$(basename "$(dirname "$file")")
  [ -e "$kept" ] || cp "$file" "$kept"
done
echo serving
trap exit TERM
sleep 86400 &
wait
