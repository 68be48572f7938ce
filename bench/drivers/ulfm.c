// The recovery benchmark's driver for Open MPI 5's ULFM. It does what bench/recovery/rank.go
// does, and writes the same lines to the file that its first argument names.
#include <fcntl.h>
#include <mpi.h>
// mpi-ext.h needs mpi.h first.
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_REALTIME, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static void note(const char* path, const char* what, long long value) {
  int file = open(path, O_WRONLY | O_APPEND);
  if (file < 0 || dprintf(file, "%s %lld\n", what, value) < 0) {
    perror(path);
    exit(1);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc != 3) {
    fprintf(stderr, "usage: %s RECORD WARM-UP-NANOSECONDS\n", argv[0]);
    return 2;
  }
  MPI_Comm world = MPI_COMM_WORLD, shrunk;
  int rank, size;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &size);
  MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);

  long long count = 1, until = now() + atoll(argv[2]);
  while (MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_LONG_LONG, MPI_SUM, world) == MPI_SUCCESS) {
    if (rank == size / 2 && now() > until) {
      note(argv[1], "killed", now());
      raise(SIGKILL);
    }
    count = 1;
  }
  MPIX_Comm_revoke(world);
  count = 1;
  if (MPIX_Comm_shrink(world, &shrunk) != MPI_SUCCESS ||
      MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_LONG_LONG, MPI_SUM, shrunk) != MPI_SUCCESS || count != size - 1) {
    fprintf(stderr, "rank %d: the survivors did not reduce to %d\n", rank, size - 1);
    return 1;
  }
  long long reduced = now();
  MPI_Barrier(shrunk);
  note(argv[1], "reduced", reduced);
  MPI_Finalize();
}
