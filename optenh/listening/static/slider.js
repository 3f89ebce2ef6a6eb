// Pointer input for a vertical range input. A native slider jumps to a finger as soon as it is
// touched, even if the gesture is a horizontal swipe, so touch input is interpreted here.

const TOUCH_SLOP_PX = 10; // A touch that stays within this distance is a tap.
const THUMB_SIZE_PX = 16;

/**
 * Calls `onChange(value)` for mouse and keyboard input, a tap and a vertical drag on `slider`.
 * Calls `onSelect()` before each change by a pointer. A horizontal swipe calls neither.
 */
export function bindSliderInput(slider, { onSelect, onChange }) {
  let gesture = null; // { pointerId, x, y, axis }; axis is null within TOUCH_SLOP_PX.

  function applyTouchPosition({ clientY }) {
    const { bottom, height } = slider.getBoundingClientRect();
    const fraction = (bottom - THUMB_SIZE_PX / 2 - clientY) / (height - THUMB_SIZE_PX);
    onSelect();
    onChange(Math.round(fraction * slider.max));
  }

  slider.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  slider.oninput = slider.onclick = () => onChange(slider.valueAsNumber);
  slider.onpointerdown = ({ pointerType, pointerId, clientX, clientY }) => {
    if (slider.disabled) return;
    if (pointerType === "mouse") onSelect();
    else gesture = { pointerId, x: clientX, y: clientY, axis: null };
  };
  slider.onpointermove = (event) => {
    if (event.pointerId !== gesture?.pointerId) return;
    const distanceX = Math.abs(event.clientX - gesture.x);
    const distanceY = Math.abs(event.clientY - gesture.y);
    if (Math.hypot(distanceX, distanceY) > TOUCH_SLOP_PX) {
      gesture.axis ??= distanceY > distanceX ? "vertical" : "horizontal";
    }
    if (gesture.axis === "vertical") applyTouchPosition(event);
  };
  slider.onpointerup = (event) => {
    if (event.pointerId === gesture?.pointerId && gesture.axis === null) applyTouchPosition(event);
    gesture = null;
  };
  slider.onpointercancel = () => {
    gesture = null;
  };
}
