// The benchmark driver for MPI, whose default is to end the job on any error.
#include <mpi.h>

#include <numeric>

#include "method.h"

struct Mpi : Library {
  std::vector<MPI_Comm> splits;

  Mpi() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }

  void barrier() override { MPI_Barrier(MPI_COMM_WORLD); }

  int64_t max(int64_t value) override {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    return value;
  }

  void allGather(Word* all, size_t each) override {
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, each, MPI_UINT64_T, MPI_COMM_WORLD);
  }

  void broadcast(Word* buf, size_t words) override { MPI_Bcast(buf, words, MPI_UINT64_T, 0, MPI_COMM_WORLD); }

  void sum(Word* buf, size_t words) override {
    MPI_Allreduce(MPI_IN_PLACE, buf, words, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  }

  void reduce(Word* buf, size_t words) override {
    MPI_Reduce(rank == 0 ? MPI_IN_PLACE : buf, buf, words, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
  }

  void reduceScatter(const Word* values, Word* share, size_t each) override {
    MPI_Reduce_scatter_block(values, share, each, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  }

  // As in muster, no rank knows the others' lengths beforehand.
  void allGatherUneven(const Word* mine, Word* all, size_t each) override {
    int count = each;
    std::vector<int> counts(size), offsets(size);
    MPI_Allgather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
    MPI_Allgatherv(mine, count, MPI_UINT64_T, all, counts.data(), offsets.data(), MPI_UINT64_T, MPI_COMM_WORLD);
  }

  void gather(const Word* mine, Word* all, size_t each) override {
    MPI_Gather(mine, each, MPI_UINT64_T, all, each, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  }

  void scatter(const Word* all, Word* mine, size_t each) override {
    MPI_Scatter(all, each, MPI_UINT64_T, mine, each, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  }

  void allToAll(const Word* given, Word* got, size_t each) override {
    MPI_Alltoall(given, each, MPI_UINT64_T, got, each, MPI_UINT64_T, MPI_COMM_WORLD);
  }

  void send(int to, Word* buf, size_t words) override { MPI_Send(buf, words, MPI_UINT64_T, to, 0, MPI_COMM_WORLD); }

  void recv(int from, Word* buf, size_t words) override {
    MPI_Recv(buf, words, MPI_UINT64_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  std::pair<int, int> split(int color, int key) override {
    MPI_Comm& comm = splits.emplace_back();
    MPI_Comm_split(MPI_COMM_WORLD, color, key, &comm);
    std::pair<int, int> place;
    MPI_Comm_rank(comm, &place.first);
    MPI_Comm_size(comm, &place.second);
    return place;
  }

  void freeSplits() override {
    for (MPI_Comm& comm : splits) MPI_Comm_free(&comm);
    splits.clear();
  }
};

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Mpi mpi;
  run(mpi, argc, argv);
  MPI_Finalize();
}
