int revision = 1;
