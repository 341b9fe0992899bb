// Tunes a product, then launches the winner in this process. On a GPU the same calls take device
// memory and a stream.

#include <gemmd/gemmd.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gemmd_status status) {
  if (status != GEMMD_OK) {
    fprintf(stderr, "%s\n", gemmd_last_error());
    exit(1);
  }
}

int main(void) {
  const float a[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const float b[3][2] = {{7, 8}, {9, 10}, {11, 12}};
  float out[2][2] = {{0}};
  const gemmd_gemm gemm =
      gemmd_make_gemm(gemmd_make_problem(2, 2, 3, GEMMD_NN, GEMMD_F32), a, b, out);

  gemmd_client* client = NULL;
  gemmd_plan* plan = NULL;
  check(gemmd_client_create(NULL, "cpu", &client));
  check(gemmd_plan_create(client, &gemm, GEMMD_ON_MISS_TUNE, NULL, &plan));

  size_t size = 0;
  check(gemmd_plan_workspace_bytes(plan, &gemm, &size));
  void* workspace = aligned_alloc(256, (size / 256 + 1) * 256);
  check(gemmd_plan_launch(plan, &gemm, workspace, size, NULL));
  printf("%g %g\n%g %g\n", out[0][0], out[0][1], out[1][0], out[1][1]);

  free(workspace);
  gemmd_plan_free(plan);
  gemmd_client_free(client);
  return 0;
}
