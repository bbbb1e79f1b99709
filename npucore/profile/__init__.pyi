from npucore.profile._profile import Profile as Profile
