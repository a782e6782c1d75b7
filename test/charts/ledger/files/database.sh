# Runs PostgreSQL on /database.
if [ ! -d /database/data ]; then
  rm -rf /database/new
  initdb --pgdata=/database/new --username=nobody --auth=trust --locale=C --wal-segsize=1 --no-sync
  echo 'host all all all trust' >>/database/new/pg_hba.conf
  printf '%s\n' "listen_addresses = '*'" "unix_socket_directories = '/tmp'" 'shared_buffers = 4MB' 'jit = off' >>/database/new/postgresql.conf
  echo 'CREATE TABLE documents (id bigint PRIMARY KEY)' | postgres --single -D /database/new postgres
  mv /database/new /database/data
fi
# A snapshot of a running server has its lock file.
rm -f /database/data/postmaster.pid
postgres -D /database/data &
# A fast shutdown, which doesn't wait for clients.
trap 'kill -INT $!; wait $!' TERM
wait
