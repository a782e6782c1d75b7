# Replaces one document after another. The invariant: every row of documents has its file in /files.
# A file is written before its row and removed after it, so the invariant holds at every single
# moment, a power cut included. Only volumes of two different moments can break it.
trap 'stopping=yes' TERM
until pg_isready --quiet; do
  [ -z "$stopping" ] || exit 0
  sleep 0.5
done
rm -f /tmp/sql /tmp/answers /tmp/ready
mkfifo /tmp/sql /tmp/answers
psql --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 </tmp/sql >/tmp/answers &
exec 3>/tmp/sql 4</tmp/answers
ask() {
  echo "$1" >&3
  # A signal interrupts the first read.
  read -r answer <&4 || read -r answer <&4
}

ask 'SELECT coalesce(max(id), 0) FROM documents;'
id=$answer
if [ "$id" = 0 ] || [ -s "/files/$id" ]; then echo "holds at $id"; else echo "broken at $id"; fi >/tmp/found
touch /tmp/ready
while [ -z "$stopping" ]; do
  if [ -e /tmp/pause ]; then
    [ ! -e /tmp/ready ] || rm /tmp/ready
    sleep 0.1
    continue
  fi
  [ -e /tmp/ready ] || touch /tmp/ready
  id=$((id + 1))
  echo "document $id" >"/files/$id"
  sync "/files/$id" /files
  ask "WITH old AS (DELETE FROM documents) INSERT INTO documents VALUES ($id) RETURNING id;"
  rm -f "/files/$((id - 1))"
  sleep 0.05
done
