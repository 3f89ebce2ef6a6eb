"""A browser-based MUSHRA listening test (ITU-R BS.1534): stimuli, sessions and web server."""
