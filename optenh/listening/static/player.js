// Gapless playback. All buffers play in sync, and switching between them only changes their gains.

const FADE_TIME_CONSTANT_S = 0.003;
const FADE_OUT_DURATION_S = 10 * FADE_TIME_CONSTANT_S;
const START_DELAY_S = 0.03; // Lets all sources be scheduled for the same sample.

/** Plays one of several equally long audio files. A slot is an index into those files. */
export class Player {
  #context = new AudioContext();
  #buffers = [];
  #tracks = []; // One { source, gainNode } for each buffer; empty while stopped.
  #loop = { isEnabled: true, start: 0, end: 1 };
  #startTime = 0;
  selectedSlot = 0;
  /** Called when playback starts or stops, or the selected slot changes. */
  onChange = () => {};

  /** Stops playback and decodes `files`, an ArrayBuffer for each slot. */
  async loadFiles(files) {
    this.stop();
    this.#buffers = await Promise.all(files.map((file) => this.#context.decodeAudioData(file)));
    this.selectedSlot = 0;
  }

  get isPlaying() {
    return this.#tracks.length > 0;
  }

  /** The playback position as a fraction of the duration. */
  get position() {
    const { start, end } = this.#loop;
    if (!this.isPlaying) return start;
    const elapsedSeconds = Math.max(this.#context.currentTime - this.#startTime, 0);
    const elapsedFraction = elapsedSeconds / this.#buffers[0].duration;
    return start + (elapsedFraction % (end - start));
  }

  /** Crossfades to `slot`, and starts playback if it is stopped. */
  play(slot = this.selectedSlot) {
    this.selectedSlot = slot;
    if (!this.isPlaying) this.#startTracks();
    const fadeTime = Math.max(this.#context.currentTime, this.#startTime);
    this.#tracks.forEach(({ gainNode }, index) => {
      const targetGain = index === slot ? 1 : 0;
      gainNode.gain.setTargetAtTime(targetGain, fadeTime, FADE_TIME_CONSTANT_S);
    });
    this.onChange();
  }

  /** Fades out and stops playback. */
  stop() {
    const now = this.#context.currentTime;
    for (const { source, gainNode } of this.#tracks) {
      source.onended = null;
      gainNode.gain.setTargetAtTime(0, now, FADE_TIME_CONSTANT_S);
      source.stop(now + FADE_OUT_DURATION_S);
    }
    this.#tracks = [];
    this.onChange();
  }

  /** Sets the played region, from `start` to `end` as fractions of the duration. */
  setLoop({ isEnabled, start, end }) {
    const wasPlaying = this.isPlaying;
    this.stop();
    this.#loop = { isEnabled, start, end };
    if (wasPlaying) this.play();
  }

  #startTracks() {
    this.#context.resume();
    this.#startTime = this.#context.currentTime + START_DELAY_S;
    this.#tracks = this.#buffers.map((buffer) => this.#startTrack(buffer));
  }

  #startTrack(buffer) {
    const context = this.#context;
    const loop = this.#loop.isEnabled;
    const loopStart = this.#loop.start * buffer.duration;
    const loopEnd = this.#loop.end * buffer.duration;
    const source = new AudioBufferSourceNode(context, { buffer, loop, loopStart, loopEnd });
    const gainNode = new GainNode(context, { gain: 0 });
    source.connect(gainNode).connect(context.destination);
    source.start(this.#startTime, loopStart, loop ? undefined : loopEnd - loopStart);
    source.onended = () => this.stop();
    return { source, gainNode };
  }
}
