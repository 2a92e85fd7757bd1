// Tutorial 8: calls a Triton kernel from C. 8_triton.md is the text.
#include <stdio.h>
#include <stdlib.h>

#include "layers.twb.h"

static void check(tw_status status) {
  if (status == TW_OK) return;
  fprintf(stderr, "%s\n", tw_last_error());
  exit(1);
}

enum { m = 37, n = 128, k = 256 };
static float host_x[m][k], host_w[k][n], host_y[m][n];

int main(void) {
  for (int i = 0; i < k; ++i) {
    for (int row = 0; row < m; ++row) host_x[row][i] = (float)((row + i) % 5 - 2);
    for (int column = 0; column < n; ++column) host_w[i][column] = (float)(i * column % 7 - 3);
  }

  tw_bundle* bundle;
  tw_device* device;
  void *x, *w, *y;
  check(layers_embedded(&bundle));
  check(tw_device_open("auto", &device));
  const tw_stream stream = tw_device_stream(device);
  check(tw_allocate(device, sizeof host_x, &x));
  check(tw_allocate(device, sizeof host_w, &w));
  check(tw_allocate(device, sizeof host_y, &y));
  check(tw_copy(stream, x, host_x, sizeof host_x));
  check(tw_copy(stream, w, host_w, sizeof host_w));

  tw_config config;
  check(layers_linear_relu_config(bundle, stream, (const int64_t[]){n, k}, 2, &config));
  const int64_t block = config.values[0];
  const tw_grid grid = {(m + block - 1) / block, (n + block - 1) / block, 1};
  check(layers_linear_relu(bundle, stream, grid, y, x, w, m, n, k, config));
  check(tw_copy(stream, host_y, y, sizeof host_y));

  check(tw_free(x));
  check(tw_free(w));
  check(tw_free(y));
  tw_bundle_close(bundle);
  int wrong = 0;
  for (int row = 0; row < m; ++row)
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int i = 0; i < k; ++i) sum += host_x[row][i] * host_w[i][column];
      wrong += host_y[row][column] != (sum > 0 ? sum : 0);
    }
  printf("%d of %d elements wrong\n", wrong, m * n);
  return wrong != 0;
}
