# Starts PostgreSQL on restored volumes, and says whether the invariant holds there.
rm -f /database/data/postmaster.pid
pg_ctl --pgdata=/database/data --log=/tmp/log --options=--fsync=off --silent --wait start || cat /tmp/log
id=$(psql --host=/tmp --dbname=postgres --no-align --tuples-only --command='SELECT max(id) FROM documents')
if [ "$(cat "/files/$id" 2>&1)" = "document $id" ]; then echo "holds at $id"; else echo "broken at $id"; fi
