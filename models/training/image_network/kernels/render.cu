// A batch renderer in four passes: appearance, skinning, rasterization and deferred shading.
// nvcc builds each pass as a kernel, and a C++ compiler as a loop. World Z is up; camera X is right and Y down.
#include "environment.cuh"
#include "outfit.cuh"

constexpr int CROP_SIZE = 224, SUPERSAMPLING = 2, RASTER_SIZE = CROP_SIZE * SUPERSAMPLING;
constexpr int SHADOW_SIZE = 160, ATLAS_WIDTH = 640, ATLAS_HEIGHT = 512, HAIR_START = 512, LAYER_COUNT = 11;
constexpr float SHADOW_PIXELS_PER_METER = 60, NEAR_PLANE = 0.2f;
// The skirt and each accessory is a grid of rings, appended to the avatar's vertices and faces.
constexpr int RING_COUNT = 12, RING_SIZE = 24, GRID_COUNT = 4;
constexpr int GRID_VERTEX_COUNT = RING_COUNT * RING_SIZE, GRID_FACE_COUNT = 2 * (RING_COUNT - 1) * RING_SIZE;

// The bits of a positive float depth above a face index, so that the minimum is the nearest face.
using Fragment = unsigned long long;
constexpr Fragment NO_FRAGMENT = ~0ull;

struct Face { int corners[3]; };
struct RestVertex { Vec3 position, normal; float u, v, joints[4], weights[4]; };
struct PosedVertex { Vec3 rest, world, normal; float u, v; };
struct View { Affine to_camera, to_light; Vec3 camera_position; float crop_side; };
struct Appearance { Outfit outfit; Environment environment; };

// Every field is 8 bytes wide. Renderer.render_layers of renderer.py fills them in this order.
struct Batch {
  int64_t image_count, joint_count, body_vertex_count, body_face_count;
  Panoramas panoramas;
  const Vec3* joint_positions;
  const RestVertex* rest_vertices;
  const Face* faces;
  const Texel* textures;
  const Vec3* skin_colors;
  const int* avatar_indices;
  const uint32_t* seeds;
  const Affine* skinning_matrices;
  const View* views;
  float* layers;  // [images, LAYER_COUNT, CROP_SIZE, CROP_SIZE]: body RGBA, background RGB, occluder RGBA; premultiplied
  char* workspace;
};

// The intermediate buffers of one image.
struct Workspace {
  Fragment fragments[RASTER_SIZE * RASTER_SIZE], shadow_fragments[SHADOW_SIZE * SHADOW_SIZE];
  Appearance appearance;
  // Followed by the vertices' screen positions, their shadow map positions and their PosedVertex records.
};

#ifdef __CUDACC__
__host__ __device__
#endif
inline int64_t get_workspace_stride(int64_t body_vertex_count) {
  int64_t vertex_count = body_vertex_count + GRID_COUNT * GRID_VERTEX_COUNT;
  return (sizeof(Workspace) + vertex_count * (2 * sizeof(Vec3) + sizeof(PosedVertex)) + 255) / 256 * 256;
}

// One image's part of a Batch.
struct Image {
  const Batch& batch;
  int64_t index, avatar;
  uint32_t seed;
  const View& view;
  Workspace& workspace;
  Vec3 *screen_positions, *shadow_positions;
  PosedVertex* vertices;

  DEVICE Image(const Batch& batch, int index)
      : batch(batch), index(index), avatar(batch.avatar_indices[index]), seed(batch.seeds[index]), view(batch.views[index]),
        workspace(*(Workspace*)(batch.workspace + index * get_workspace_stride(batch.body_vertex_count))) {
    int64_t vertex_count = batch.body_vertex_count + GRID_COUNT * GRID_VERTEX_COUNT;
    screen_positions = (Vec3*)(&workspace + 1);
    shadow_positions = screen_positions + vertex_count;
    vertices = (PosedVertex*)(shadow_positions + vertex_count);
  }

  DEVICE Face get_face(int face_index) const {
    if (face_index < batch.body_face_count) return batch.faces[avatar * batch.body_face_count + face_index];
    int grid_face = face_index - batch.body_face_count, quad = grid_face % GRID_FACE_COUNT / 2;
    int first = batch.body_vertex_count + grid_face / GRID_FACE_COUNT * GRID_VERTEX_COUNT + quad;
    int second = first + (quad % RING_SIZE == RING_SIZE - 1 ? 1 - RING_SIZE : 1);
    return {{second, first + RING_SIZE, grid_face % 2 ? first : second + RING_SIZE}};
  }

  DEVICE Vec3 project_to_shadow_map(Vec3 world) const {
    Vec3 point = view.to_light.map_point(world);
    return {point.x * SHADOW_PIXELS_PER_METER + SHADOW_SIZE / 2, point.y * SHADOW_PIXELS_PER_METER + SHADOW_SIZE / 2, point.z};
  }
};

// Pass 1: one thread per fragment clears it, and the first also draws the image's random parameters.
DEVICE void initialize_image(const Image& image, int index) {
  image.workspace.fragments[index] = NO_FRAGMENT;
  if (index < SHADOW_SIZE * SHADOW_SIZE) image.workspace.shadow_fragments[index] = NO_FRAGMENT;
  if (index) return;
  const Batch& batch = image.batch;
  Appearance& appearance = image.workspace.appearance;
  Random random = {image.seed};
  sample_outfit(random, batch.panoramas, batch.joint_positions + image.avatar * batch.joint_count, appearance.outfit);
  sample_environment(random, batch.panoramas, appearance.outfit.fabrics[TOP].primary, appearance.environment);
}

DEVICE RestVertex build_grid_vertex(const Outfit& outfit, int index) {
  int grid = index / GRID_VERTEX_COUNT;
  float ring = index % GRID_VERTEX_COUNT / RING_SIZE / (RING_COUNT - 1.f), angle = index % RING_SIZE * 2 * PI / RING_SIZE;
  Vec3 radial = {cosf(angle), sinf(angle), 0};
  if (grid) {
    const Accessory& accessory = outfit.accessories[grid - 1];
    Vec3 normal = radial * sinf(PI * ring) + Vec3{0, 0, cosf(PI * ring)};
    return {accessory.center + normal * accessory.radii, normal, 0, 0, {(float)accessory.joint}, {1}};
  }
  float drop = ring * outfit.skirt_length;
  float flare = fminf(drop / 3, 0.04f) + drop * outfit.skirt_flare * (1 + 0.15f * sinf(7 * angle));
  Vec3 position = radial * Vec3{0.16f + flare, 0.125f + flare, 0} + Vec3{0, -0.02f, 1.03f - drop};
  float leg_weight = clamp((drop - 0.08f) / 0.3f, 0, 0.85f), left_weight = clamp(0.5f + position.x / 0.2f, 0, 1);
  return {position, radial, 0, 0, {HIPS, LEFT_THIGH, RIGHT_THIGH},
          {1 - leg_weight, leg_weight * left_weight, leg_weight * (1 - left_weight)}};
}

// Pass 2: linear blend skinning and projection.
DEVICE void skin_vertex(const Image& image, int index) {
  const Batch& batch = image.batch;
  const Outfit& outfit = image.workspace.appearance.outfit;
  bool is_body = index < batch.body_vertex_count;
  RestVertex rest = is_body ? batch.rest_vertices[image.avatar * batch.body_vertex_count + index]
                            : build_grid_vertex(outfit, index - batch.body_vertex_count);
  Vec3 position = rest.position, world = splat(0), normal = splat(0);
  Region region = outfit.get_region(position);
  if (is_body && outfit.replaces_clothes && region <= TROUSERS)
    position = position + rest.normal * (outfit.looseness[region] * (0.1f + sample_noise(position * 6, image.seed)) - 0.003f);
  for (int slot = 0; slot < 4; slot++) {
    const Affine& matrix = batch.skinning_matrices[image.index * batch.joint_count + (int)rest.joints[slot]];
    world = world + matrix.map_point(position) * rest.weights[slot];
    normal = normal + matrix.map_vector(rest.normal) * rest.weights[slot];
  }
  image.vertices[index] = {rest.position, world, normalize(normal), rest.u, rest.v};
  Vec3 camera = image.view.to_camera.map_point(world);
  float depth = fmaxf(camera.z, NEAR_PLANE), scale = RASTER_SIZE / (depth * image.view.crop_side);
  image.screen_positions[index] = {camera.x * scale + RASTER_SIZE / 2, camera.y * scale + RASTER_SIZE / 2, depth};
  image.shadow_positions[index] = image.project_to_shadow_map(world);
}

struct Triangle {
  Vec3 a, b, c;

  DEVICE Triangle(const Vec3* positions, Face face)
      : a(positions[face.corners[0]]), b(positions[face.corners[1]]), c(positions[face.corners[2]]) {}
  DEVICE float get_double_area() const { return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x); }

  // The barycentric weights of a, b and c at the center of a pixel.
  DEVICE Vec3 get_weights(int column, int row) const {
    float x = column + 0.5f - a.x, y = row + 0.5f - a.y, scale = 1 / get_double_area();
    float b_weight = (x * (c.y - a.y) - y * (c.x - a.x)) * scale, c_weight = (y * (b.x - a.x) - x * (b.y - a.y)) * scale;
    return {1 - b_weight - c_weight, b_weight, c_weight};
  }
};

DEVICE void draw_triangle(Triangle t, int face_index, Fragment* fragments, int size) {
  if (!(fabsf(t.get_double_area()) > 1e-4f)) return;
  int left = clamp(ceilf(fminf(t.a.x, fminf(t.b.x, t.c.x)) - 0.5f), 0, size);
  int right = clamp(floorf(fmaxf(t.a.x, fmaxf(t.b.x, t.c.x)) - 0.5f), -1, size - 1);
  int top = clamp(ceilf(fminf(t.a.y, fminf(t.b.y, t.c.y)) - 0.5f), 0, size);
  int bottom = clamp(floorf(fmaxf(t.a.y, fmaxf(t.b.y, t.c.y)) - 0.5f), -1, size - 1);
  for (int row = top; row <= bottom; row++)
    for (int column = left; column <= right; column++) {
      Vec3 weights = t.get_weights(column, row);
      if (fminf(weights.x, fminf(weights.y, weights.z)) < -1e-4f) continue;
      float depth = dot(weights, {t.a.z, t.b.z, t.c.z});
      Fragment* target = fragments + row * size + column;
#ifdef __CUDACC__
      atomicMin(target, (Fragment)__float_as_uint(depth) << 32 | face_index);
#else
      uint32_t depth_bits;
      memcpy(&depth_bits, &depth, sizeof depth);
      Fragment fragment = (Fragment)depth_bits << 32 | face_index;
      if (fragment < *target) *target = fragment;
#endif
    }
}

// Pass 3: one face into the camera's depth buffer and the light's.
DEVICE void rasterize_face(const Image& image, int index) {
  Face face = image.get_face(index);
  draw_triangle({image.screen_positions, face}, index, image.workspace.fragments, RASTER_SIZE);
  draw_triangle({image.shadow_positions, face}, index, image.workspace.shadow_fragments, SHADOW_SIZE);
}

// The fraction of the key light that reaches a point, bilinearly filtered.
DEVICE float compute_light_visibility(const Image& image, Vec3 world) {
  constexpr float DEPTH_BIAS = 0.05f;
  Vec3 point = image.project_to_shadow_map(world) - Vec3{0.5f, 0.5f, DEPTH_BIAS};
  if (!(fminf(point.x, point.y) >= 0 && fmaxf(point.x, point.y) < SHADOW_SIZE - 1)) return 1;
  float visibility = 1;
  for (int corner = 0; corner < 4; corner++) {
    int column = (int)point.x + corner % 2, row = (int)point.y + corner / 2;
    Fragment fragment = image.workspace.shadow_fragments[row * SHADOW_SIZE + column];
    uint32_t depth_bits = fragment >> 32;
    float depth;
    memcpy(&depth, &depth_bits, sizeof depth);
    if (fragment != NO_FRAGMENT && depth < point.z) visibility -= (1 - fabsf(point.x - column)) * (1 - fabsf(point.y - row));
  }
  return visibility;
}

DEVICE PosedVertex interpolate_surface(const Image& image, Face face, int column, int row) {
  Vec3 weights = Triangle(image.screen_positions, face).get_weights(column, row);
  const PosedVertex &a = image.vertices[face.corners[0]], &b = image.vertices[face.corners[1]], &c = image.vertices[face.corners[2]];
  auto blend = [weights](Vec3 first, Vec3 second, Vec3 third) { return first * weights.x + second * weights.y + third * weights.z; };
  return {blend(a.rest, b.rest, c.rest), blend(a.world, b.world, c.world), blend(a.normal, b.normal, c.normal),
          dot(weights, {a.u, b.u, c.u}), dot(weights, {a.v, b.v, c.v})};
}

DEVICE Vec3 compute_albedo(const Image& image, const PosedVertex& surface, Region region) {
  const Outfit& outfit = image.workspace.appearance.outfit;
  if (region >= SKIRT && region < FABRIC_COUNT) return outfit.fabrics[region].get_color(surface.rest, image.seed);
  int column = clamp(surface.u + 0.5f, 0, ATLAS_WIDTH - 1), row = clamp(surface.v + 0.5f, 0, ATLAS_HEIGHT - 1);
  Texel texel = image.batch.textures[(image.avatar * ATLAS_HEIGHT + row) * ATLAS_WIDTH + column];
  if (column > HAIR_START) return decode_color(texel) * outfit.hair_brightness;
  if (region == HEAD) return decode_color(texel) * outfit.skin_tint;
  if (!outfit.replaces_clothes) return decode_color(texel) * (region == SKIN ? outfit.skin_tint : outfit.tint);
  if (region == SKIN) return image.batch.skin_colors[image.avatar] * outfit.skin_tint * (0.9f + 0.2f * sample_noise(surface.rest * 14, image.seed));
  return outfit.fabrics[region].get_color(surface.rest, image.seed) * (1 + (texel.alpha / 128.f - 1) * outfit.seam_contrast);
}

DEVICE Vec3 shade_fragment(const Image& image, int face_index, int column, int row) {
  const Outfit& outfit = image.workspace.appearance.outfit;
  const Environment& lighting = image.workspace.appearance.environment;
  PosedVertex surface = interpolate_surface(image, image.get_face(face_index), column, row);
  int grid_face = face_index - image.batch.body_face_count;
  Region region = grid_face < 0 ? outfit.get_region(surface.rest) : (Region)(SKIRT + grid_face / GRID_FACE_COUNT);

  Vec3 phase = surface.rest * outfit.wrinkle_frequency;
  Vec3 bump = {sample_noise(phase, image.seed + 1), sample_noise(phase, image.seed + 2), sample_noise(phase, image.seed + 3)};
  Vec3 normal = normalize(surface.normal + (bump - splat(0.5f)) * outfit.wrinkle_depth * (region < FABRIC_COUNT ? 1 : 0.2f));
  Vec3 to_camera = normalize(image.view.camera_position - surface.world), to_light = image.view.to_light.rows[2].axis * -1;
  if (grid_face >= 0 && dot(normal, to_camera) < 0) normal = normal * -1;

  float visibility = compute_light_visibility(image, surface.world + normal * 0.01f);
  float indirect = lighting.ambient * (0.75f + 0.25f * normal.z) * (0.7f + 0.3f * fabsf(dot(normal, to_camera))) +
                   lighting.fill * fmaxf(dot(normal, lighting.fill_direction), 0);
  Vec3 light = splat(indirect) + lighting.key_color * (fmaxf(dot(normal, to_light), 0) * (0.2f + 0.8f * visibility));
  float highlight = powf(fmaxf(dot(normal, normalize(to_camera + to_light)), 1e-3f), lighting.shininess);
  Vec3 encoded_light = Vec3{powf(light.x, 0.7f), powf(light.y, 0.7f), powf(light.z, 0.7f)} * 1.15f;  // to display gamma
  return compute_albedo(image, surface, region) * encoded_light + lighting.key_color * (highlight * lighting.specular * visibility);
}

// The backdrop, three quarters of the clutter, the floor with the body's shadow, and the remaining clutter.
DEVICE Vec3 shade_background(const Image& image, float u, float v) {
  const Environment& scene = image.workspace.appearance.environment;
  const View& view = image.view;
  Vec3 color = lerp(scene.backdrop.get_color(u, v) * scene.backdrop_tint, scene.wall_color, scene.wall_weight);
  int far_count = scene.clutter_count * 3 / 4;
  for (int index = 0; index < far_count; index++) scene.clutter[index].draw(u, v, scene.edge_width, color);
  const auto& axes = view.to_camera.rows;
  Vec3 ray = (axes[0].axis * u + axes[1].axis * v) * view.crop_side + axes[2].axis;
  if (ray.z < -0.01f && view.camera_position.z > 0) {
    Vec3 point = view.camera_position - ray * (view.camera_position.z / ray.z);
    if (dot(point, normalize(axes[2].axis * Vec3{1, 1, 0})) < scene.floor_radius) {
      color = lerp(scene.floor_color, scene.floor_texture.get_color(point.x, point.y), scene.floor_texture_weight);
      color = color * (1 - scene.shadow_strength * (1 - compute_light_visibility(image, point)));
    }
  }
  for (int index = far_count; index < scene.clutter_count; index++) scene.clutter[index].draw(u, v, scene.edge_width, color);
  return color;
}

// Pass 4: the layers of one pixel.
DEVICE void shade_pixel(const Image& image, int index) {
  constexpr int SAMPLE_COUNT = SUPERSAMPLING * SUPERSAMPLING;
  int x = index % CROP_SIZE, y = index / CROP_SIZE;
  Vec3 body = splat(0), occluder = splat(0);
  float body_alpha = 0, occluder_alpha = 0, u = (x + 0.5f) / CROP_SIZE - 0.5f, v = (y + 0.5f) / CROP_SIZE - 0.5f;
  for (int sample = 0; sample < SAMPLE_COUNT; sample++) {
    int column = x * SUPERSAMPLING + sample % SUPERSAMPLING, row = y * SUPERSAMPLING + sample / SUPERSAMPLING;
    Fragment fragment = image.workspace.fragments[row * RASTER_SIZE + column];
    if (fragment == NO_FRAGMENT) continue;
    body = body + shade_fragment(image, (uint32_t)fragment, column, row) * (1.f / SAMPLE_COUNT);
    body_alpha += 1.f / SAMPLE_COUNT;
  }
  const Environment& scene = image.workspace.appearance.environment;
  for (int shape = 0; shape < scene.occluder_count; shape++)
    occluder_alpha += (1 - occluder_alpha) * scene.occluders[shape].draw(u, v, scene.edge_width, occluder);
  Vec3 background = shade_background(image, u, v);
  float values[LAYER_COUNT] = {body.x, body.y, body.z, body_alpha, background.x, background.y, background.z,
                               occluder.x, occluder.y, occluder.z, occluder_alpha};
  for (int layer = 0; layer < LAYER_COUNT; layer++)
    image.batch.layers[(image.index * LAYER_COUNT + layer) * CROP_SIZE * CROP_SIZE + index] = values[layer];
}

using Pass = void (*)(const Image&, int);

#ifdef __CUDACC__
template <Pass pass>
__global__ void run_kernel(const __grid_constant__ Batch batch, int item_count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < item_count) pass(Image(batch, blockIdx.y), index);
}

template <Pass pass>
void run_pass(const Batch& batch, int item_count, void* stream) {
  constexpr int BLOCK_SIZE = 128;
  dim3 grid((item_count + BLOCK_SIZE - 1) / BLOCK_SIZE, batch.image_count);
  run_kernel<pass><<<grid, BLOCK_SIZE, 0, (cudaStream_t)stream>>>(batch, item_count);
}
#else
template <Pass pass>
void run_pass(const Batch& batch, int item_count, void*) {
  for (int image_index = 0; image_index < batch.image_count; image_index++) {
    Image image(batch, image_index);
    for (int index = 0; index < item_count; index++) pass(image, index);
  }
}
#endif

extern "C" int get_workspace_size(int body_vertex_count) { return get_workspace_stride(body_vertex_count); }

// Returns 0, or the CUDA error code of a failed launch.
extern "C" int render_batch(const Batch* batch, void* stream) {
  run_pass<initialize_image>(*batch, RASTER_SIZE * RASTER_SIZE, stream);
  run_pass<skin_vertex>(*batch, batch->body_vertex_count + GRID_COUNT * GRID_VERTEX_COUNT, stream);
  run_pass<rasterize_face>(*batch, batch->body_face_count + GRID_COUNT * GRID_FACE_COUNT, stream);
  run_pass<shade_pixel>(*batch, CROP_SIZE * CROP_SIZE, stream);
#ifdef __CUDACC__
  return cudaGetLastError();
#else
  return 0;
#endif
}
