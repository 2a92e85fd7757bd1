// Launches a bundled kernel from C. With an argument, it opens that file in place of the embedded bundle.
#include <stdio.h>
#include <stdlib.h>

#include "kernels.twb.h"

static void check(tw_status status) {
  if (status == TW_OK) return;
  fprintf(stderr, "%s\n", tw_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  enum { n = 1001, tile = 256 };
  float values[n];
  for (int i = 0; i < n; ++i) values[i] = (float)i;

  tw_bundle* bundle;
  tw_device* device;
  void *x, *y;
  check(argc > 1 ? tw_bundle_open(argv[1], &bundle) : kernels_embedded(&bundle));
  check(tw_device_open("auto", &device));
  const tw_stream stream = tw_device_stream(device);  // or tw_cuda_stream(your cudaStream_t)
  check(tw_allocate(device, sizeof values, &x));
  check(tw_allocate(device, sizeof values, &y));

  check(tw_copy(stream, x, values, sizeof values));
  check(kernels_axpy(bundle, stream, (tw_grid){(n + tile - 1) / tile, 1, 1}, y, x, 3.0f, n, tile));
  check(tw_copy(stream, values, y, sizeof values));

  check(tw_free(x));
  check(tw_free(y));
  tw_bundle_close(bundle);
  int wrong = 0;
  for (int i = 0; i < n; ++i) wrong += values[i] != 3.0f * (float)i;
  printf("%d of %d elements wrong\n", wrong, n);
  return wrong != 0;
}
