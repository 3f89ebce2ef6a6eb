/* A noise suppressor for 16 kHz audio, written like firmware: fixed blocks and no allocation.
 *
 * Each block completes one STFT frame. In each band, the noise power follows the minimum of the
 * smoothed power. The band's gain follows a Wiener rule, limited by a table of floors, with one
 * time constant for rising (attack) and one for falling (release).
 */
#include <complex.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#define SAMPLE_RATE_HZ 16000
#define BLOCK_SIZE 256 /* Also the latency in samples. */
#define FRAME_SIZE (2 * BLOCK_SIZE)
#define BAND_COUNT 16
#define BLOCK_MS (1000.0f * BLOCK_SIZE / SAMPLE_RATE_HZ)
#define POWER_SMOOTHING_MS 80.0f
#define MIN_POWER 1e-12f
#define PI 3.14159265f

/* The bands are triangular, and these bins are their centres. */
static const int CENTRE_BINS[BAND_COUNT] = {0,  4,  8,  13, 19,  26,  34,  44,
                                            56, 71, 89, 111, 138, 170, 209, 256};

typedef struct {
    float floor_db[BAND_COUNT];
    float oversubtraction;
    float noise_rise_db_per_s;
    float attack_ms;
    float release_ms;
} Params;

typedef struct {
    Params params;
    int block_count; /* Saturates once the smoothed power has converged. */
    float window[FRAME_SIZE];
    float previous_block[BLOCK_SIZE];
    float overlap[BLOCK_SIZE];
    float smoothed_power[BAND_COUNT];
    float noise_power[BAND_COUNT];
    float gain[BAND_COUNT];
} State;

size_t suppressor_get_state_size(void) { return sizeof(State); }

/* Returns 0, or -1 if the parameters are invalid. */
int suppressor_init(State *state, const Params *params) {
    if (params->attack_ms >= params->release_ms) return -1;
    memset(state, 0, sizeof(State));
    state->params = *params;
    for (int n = 0; n < FRAME_SIZE; n++) state->window[n] = sinf(PI * (n + 0.5f) / FRAME_SIZE);
    return 0;
}

/* An unnormalised radix-2 FFT in place. `sign` is -1, or +1 for the inverse. */
static void transform_frame(float complex *frame, int sign) {
    for (int index = 1, reversed = 0; index < FRAME_SIZE; index++) {
        int bit = FRAME_SIZE / 2;
        for (; reversed & bit; bit /= 2) reversed ^= bit;
        reversed ^= bit;
        if (index < reversed) {
            float complex value = frame[index];
            frame[index] = frame[reversed];
            frame[reversed] = value;
        }
    }
    for (int half = 1; half < FRAME_SIZE; half *= 2) {
        for (int k = 0; k < half; k++) {
            float complex twiddle = cosf(PI * k / half) + sign * I * sinf(PI * k / half);
            for (int index = k; index < FRAME_SIZE; index += 2 * half) {
                float complex product = twiddle * frame[index + half];
                frame[index + half] = frame[index] - product;
                frame[index] += product;
            }
        }
    }
}

/* Returns the weight of a band at a bin. At each bin, the weights of all bands add up to 1. */
static float get_band_weight(int band, int bin) {
    int offset = bin - CENTRE_BINS[band];
    if (offset == 0) return 1;
    int neighbour = offset < 0 ? band - 1 : band + 1;
    return fmaxf(1 - (float)offset / (CENTRE_BINS[neighbour] - CENTRE_BINS[band]), 0);
}

static float get_smoothing_weight(float time_constant_ms) {
    return 1 - expf(-BLOCK_MS / time_constant_ms);
}

static void update_gain(State *state, int band, float power) {
    const Params *params = &state->params;
    float weight = get_smoothing_weight(POWER_SMOOTHING_MS);
    float mean_weight = 1.0f / state->block_count;
    float *smoothed = &state->smoothed_power[band];
    float *noise = &state->noise_power[band];
    *smoothed += fmaxf(weight, mean_weight) * (power - *smoothed);
    float rise = powf(10, params->noise_rise_db_per_s * BLOCK_MS / 10000);
    *noise = mean_weight > weight ? *smoothed : fminf(*noise * rise, *smoothed);

    float floor_gain = powf(10, params->floor_db[band] / 20);
    float target = fmaxf(1 - params->oversubtraction * *noise / power, floor_gain);
    float time_constant_ms = target > state->gain[band] ? params->attack_ms : params->release_ms;
    state->gain[band] += get_smoothing_weight(time_constant_ms) * (target - state->gain[band]);
}

/* Processes BLOCK_SIZE samples in place. */
void suppressor_process(State *state, float *block) {
    float complex frame[FRAME_SIZE];
    for (int n = 0; n < BLOCK_SIZE; n++) {
        frame[n] = state->window[n] * state->previous_block[n];
        frame[BLOCK_SIZE + n] = state->window[BLOCK_SIZE + n] * block[n];
    }
    memcpy(state->previous_block, block, sizeof(state->previous_block));
    transform_frame(frame, -1);

    if (state->block_count < 100) state->block_count++;
    float bin_gains[BLOCK_SIZE + 1] = {0};
    for (int band = 0; band < BAND_COUNT; band++) {
        int first_bin = CENTRE_BINS[band > 0 ? band - 1 : band];
        int last_bin = CENTRE_BINS[band < BAND_COUNT - 1 ? band + 1 : band];
        float power = MIN_POWER;
        for (int bin = first_bin; bin <= last_bin; bin++)
            power += get_band_weight(band, bin) * crealf(frame[bin] * conjf(frame[bin]));
        update_gain(state, band, power);
        for (int bin = first_bin; bin <= last_bin; bin++)
            bin_gains[bin] += get_band_weight(band, bin) * state->gain[band];
    }

    for (int bin = 0; bin < FRAME_SIZE; bin++)
        frame[bin] *= bin_gains[bin <= BLOCK_SIZE ? bin : FRAME_SIZE - bin] / FRAME_SIZE;
    transform_frame(frame, 1);
    for (int n = 0; n < BLOCK_SIZE; n++) {
        block[n] = state->overlap[n] + state->window[n] * crealf(frame[n]);
        state->overlap[n] = state->window[BLOCK_SIZE + n] * crealf(frame[BLOCK_SIZE + n]);
    }
}
