// The versions of a recording share one playback position, and one clip of the page plays at a time.

function connectPlayer(player) {
  const buttons = player.querySelectorAll(".versions button");
  const clips = player.querySelectorAll(".clip");
  const audios = player.querySelectorAll("audio");
  let selectedAudio = audios[0]; // It holds the position.

  function selectVersion(audio) {
    selectedAudio = audio;
    audios.forEach((other, index) => {
      buttons[index].setAttribute("aria-pressed", other === audio);
      clips[index].classList.toggle("selected", other === audio);
      if (other !== audio) other.pause();
    });
  }

  function continueWithVersion(audio) {
    if (audio === selectedAudio) return;
    audio.currentTime = selectedAudio.ended ? 0 : selectedAudio.currentTime;
    selectVersion(audio);
  }

  function drawCursor() {
    player.style.setProperty("--position", selectedAudio.currentTime / selectedAudio.duration || 0);
    if (!selectedAudio.paused) requestAnimationFrame(drawCursor);
  }

  audios.forEach((audio, index) => {
    const spectrogram = clips[index].querySelector(".data");
    // Pausing rejects a `play()` that has not started yet, which is no error here.
    const startPlayback = () => audio.play().catch(() => {});

    audio.addEventListener("play", () => {
      if (audio.paused) return; // Another version was selected after this event was queued.
      continueWithVersion(audio);
      for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
      drawCursor();
    });
    buttons[index].addEventListener("click", () => {
      if (audio === selectedAudio && !audio.paused) {
        audio.pause();
      } else {
        continueWithVersion(audio);
        startPlayback();
      }
    });
    // Using a clip's own controls selects it first, so that a position set there is kept.
    for (const eventName of ["pointerdown", "focus"]) {
      audio.addEventListener(eventName, () => selectedAudio.paused && continueWithVersion(audio));
    }
    audio.addEventListener("seeked", () => selectedAudio.paused && drawCursor());
    spectrogram.addEventListener("click", ({ clientX }) => {
      const { left, width } = spectrogram.getBoundingClientRect();
      audio.currentTime = (audio.duration * (clientX - left)) / width || 0;
      selectVersion(audio);
      startPlayback();
    });
  });
}

document.querySelectorAll(".player").forEach(connectPlayer);
